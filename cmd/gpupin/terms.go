package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpupin/gpupin"
	"github.com/gpupin/gpupin/internal/text"
	"github.com/gpupin/gpupin/lease"
	"github.com/gpupin/gpupin/pin"
)

// addTermsFlags adds the flags that say how the GPUs are to be claimed.
func addTermsFlags(command *cobra.Command, terms *lease.Terms) {
	const forever = "forever"
	terms.Waiting = func(reason string) { say("waiting: %s", reason) }
	flags := command.Flags()
	flags.BoolVar(&terms.Exclusive, "exclusive", false, "have the GPUs alone, and pass over any that a program computes on")
	flags.Var(flagFunc(func(s string) (err error) {
		terms.Reserve, err = text.ParseSize(s)
		return err
	}), "reserve", "book `SIZE` of memory on each GPU, such as 10G")
	flags.Var(flagFunc(func(s string) (err error) {
		if terms.Wait, terms.Timeout = true, 0; s == forever {
			return nil
		}
		if terms.Timeout, err = time.ParseDuration(strings.ToLower(s)); err != nil || terms.Timeout < 0 {
			return errors.New("write a time with its unit, such as 90s, 30m or 48h")
		}
		terms.Timeout = max(terms.Timeout, 1) // To the library, zero is no limit.
		return nil
	}), "wait", "queue for GPUs that are taken; --wait=`TIME` gives up after that, such as 30m")
	flags.Lookup("wait").NoOptDefVal = forever
	complete(command, "reserve", words())
}

// addRankFlag adds --per-rank.
func addRankFlag(command *cobra.Command, mode *lease.RankMode) {
	modes := []string{string(lease.Only), string(lease.First), string(lease.Graphics)}
	command.Flags().Var(flagFunc(func(s string) (err error) {
		*mode, err = lease.ParseRankMode(s)
		return err
	}), "per-rank", "take the GPU of this torchrun, MPI or Slurm rank; `MODE` is "+strings.Join(modes, ", "))
	command.Flags().Lookup("per-rank").NoOptDefVal = string(lease.Only)
	complete(command, "per-rank", words(modes...))
}

// checkStrayValue catches "--wait 30m", in which the value would be taken for the command.
func checkStrayValue(command *cobra.Command, argv []string) error {
	if len(argv) == 0 || command.ArgsLenAtDash() == 0 {
		return nil
	}
	if _, err := time.ParseDuration(argv[0]); err == nil && command.Flags().Changed("wait") {
		return usagef("write --wait=%s, with the equals sign", argv[0])
	}
	if _, err := lease.ParseRankMode(argv[0]); err == nil && command.Flags().Changed("per-rank") {
		return usagef("write --per-rank=%s, with the equals sign", argv[0])
	}
	return nil
}

// claimFlags are the flags of a command that claims GPUs for one job and pins it to them.
type claimFlags struct {
	choice  gpupin.Choice
	terms   lease.Terms
	rank    lease.RankMode
	pin     pin.Options
	verbose bool
}

func (f *claimFlags) addTo(command *cobra.Command) {
	addChoiceFlags(command, &f.choice)
	addTermsFlags(command, &f.terms)
	addRankFlag(command, &f.rank)
	addPinFlags(command, &f.pin)
	command.Flags().BoolVarP(&f.verbose, "verbose", "v", false, "say which GPUs were chosen, and why")
}

// claim returns the lease, and the pin's environment without the lease's own variable.
func (f claimFlags) claim(ctx context.Context) (*lease.Lease, []string, error) {
	held, visible, err := f.acquire(ctx)
	if err != nil {
		return nil, nil, withWaitHint(err, f.terms)
	}
	sayWarning(held)
	remark(held.Selection, f.verbose)
	if f.rank == lease.Graphics {
		f.pin.Graphics = held.GPUs
	}
	p, err := plan(held.Inventory, visible, f.pin)
	if err != nil {
		held.Release()
		return nil, nil, err
	}
	return held, p.Env, nil
}

func (f claimFlags) acquire(ctx context.Context) (held *lease.Lease, visible []gpupin.GPU, err error) {
	if f.rank == "" {
		if held, err = lease.Acquire(ctx, f.choice, f.terms); err != nil {
			return nil, nil, err
		}
		return held, held.GPUs, nil
	}
	mine, err := lease.AcquireForRank(ctx, f.choice, f.terms, f.rank)
	if err != nil {
		return nil, nil, err
	}
	if mine.Wrapped {
		say("there are more ranks than GPUs, so rank %d shares GPU %s", mine.Rank, text.List(mine.GPUs))
	}
	return mine.Lease, mine.Visible, nil
}

func withWaitHint(err error, terms lease.Terms) error {
	if errors.Is(err, gpupin.ErrTaken) && !terms.Wait {
		return fmt.Errorf("%w; --wait queues for them", err)
	}
	return err
}

func sayWarning(held *lease.Lease) {
	if held.Warning != nil {
		say("%v", held.Warning)
	}
}
