package main

import (
	"bufio"
	"context"
	"encoding/json"
	"os"
	"os/signal"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpupin/gpupin"
	"github.com/gpupin/gpupin/internal/environ"
)

func holdCommand() *cobra.Command {
	var f claimFlags
	command := &cobra.Command{
		Use:   "hold",
		Short: "Claim GPUs for another program, until standard input closes",
		Long: `Claim GPUs as "gpupin run" would, print them and their pin as one line of JSON,
and keep the claim until standard input closes. It is for programs that start
their workers themselves. A PID on a line of input names the worker.`,
		Hidden:      true,
		Args:        cobra.NoArgs,
		Annotations: map[string]string{wraps: "yes"},
		RunE:        func(command *cobra.Command, _ []string) error { return hold(command.Context(), f) },
	}
	f.addTo(command)
	return command
}

func hold(ctx context.Context, f claimFlags) error {
	// The input is read from the start, so that a caller who goes away also ends a wait.
	ctx, closed := context.WithCancel(ctx)
	workers := make(chan int, 1)
	go func() {
		defer closed()
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			if pid, err := strconv.Atoi(strings.TrimSpace(lines.Text())); err == nil && pid > 0 {
				workers <- pid
			} else {
				say("%q is not a PID", lines.Text())
			}
		}
	}()
	held, env, err := f.claim(ctx)
	if ctx.Err() != nil && err != nil {
		return usagef("hold keeps a claim only while its standard input is open; give it a pipe")
	} else if err != nil {
		return err
	}
	defer held.Release()
	signal.Ignore(os.Interrupt) // Ctrl-C in a notebook reaches us too, but ends only a cell.

	answer := struct {
		Schema int                `json:"schema"`
		GPUs   []gpupin.GPU       `json:"gpus"`
		Env    map[string]*string `json:"env"`
	}{schema, append([]gpupin.GPU{}, held.GPUs...), map[string]*string{}}
	for _, change := range environ.Diff(environ.Parse(nil), environ.Parse(held.Environ(env))) {
		if answer.Env[change.Name] = &change.Value; change.Unset {
			answer.Env[change.Name] = nil
		}
	}
	if err := json.NewEncoder(os.Stdout).Encode(answer); err != nil {
		return err
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case pid := <-workers:
			if err := held.HandTo(pid); err != nil {
				say("cannot name the worker: %v", err)
			}
		}
	}
}
