// Importer is a program of another module. It prints the card that EGL shows a child pinned to GPU 5, or with
// an argument, what a listing holds.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/gpupin/gpupin"
	"github.com/gpupin/gpupin/pin"
)

func main() {
	ctx := context.Background()
	if len(os.Args) > 1 {
		inventory, err := gpupin.Survey(ctx, gpupin.Options{})
		fmt.Println(inventory.GPUs, inventory.Problems, err)
		return
	}
	gpu, err := gpupin.Select(ctx, "5")
	if err != nil {
		log.Fatal(err)
	}
	command, err := pin.Command(ctx, []gpupin.GPU{gpu}, "gpusim-list", "egl")
	if err != nil {
		log.Fatal(err)
	}
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	if err := command.Run(); err != nil {
		log.Fatal(err)
	}
}
