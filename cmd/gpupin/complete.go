package main

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpupin/gpupin"
	"github.com/gpupin/gpupin/internal/text"
)

func complete(command *cobra.Command, flag string, f cobra.CompletionFunc) {
	if err := command.RegisterFlagCompletionFunc(flag, f); err != nil {
		panic(err) // The flag does not exist.
	}
}

func words(choices ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
}

// completeSelector offers this machine's GPUs. It goes by the kernel's files, to be quick and wake no card.
func completeSelector(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), 2*time.Second)
	defer cancel()
	inventory, _ := gpupin.Survey(ctx, gpupin.Options{APIs: []gpupin.API{}})
	var rows, uuids, classes []string
	for _, gpu := range inventory.GPUs {
		if !gpu.Allowed || gpu.Unusable != "" {
			continue
		}
		name := text.Safe(gpu.Name)
		rows = append(rows, strconv.Itoa(gpu.Index)+"\t"+name)
		uuids = append(uuids, gpu.ID()+"\t"+name)
		for _, class := range []string{gpu.Vendor, string(gpu.Kind)} {
			if class != "" && !strings.Contains(strings.Join(classes, " "), class) {
				classes = append(classes, class)
			}
		}
	}
	offers := append(append(rows, classes...), "best", "all", "none", "software")
	if last := typed[strings.LastIndexAny(typed, ",|")+1:]; len(last) > 1 || last == "G" || last == "M" {
		offers = append(offers, uuids...) // They would crowd out the rest until one is begun.
	}
	return continueList(typed, offers), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

func completeAPIs(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	var offers []string
	for _, api := range gpupin.AllAPIs() {
		offers = append(offers, string(api))
	}
	return continueList(typed, offers), cobra.ShellCompDirectiveNoFileComp
}

// continueList completes the last item of a list.
func continueList(typed string, offers []string) (fitting []string) {
	cut := strings.LastIndexAny(typed, ",|") + 1
	for _, offer := range offers {
		if strings.HasPrefix(offer, typed[cut:]) {
			fitting = append(fitting, typed[:cut]+offer)
		}
	}
	return fitting
}
