package lease_test

import (
	"context"
	"log"
	"os"

	"github.com/gpupin/gpupin"
	"github.com/gpupin/gpupin/lease"
	"github.com/gpupin/gpupin/pin"
)

// This queues for two GPUs, and runs a program on them that no other job can join.
func ExampleAcquire() {
	ctx := context.Background()
	held, err := lease.Acquire(ctx, gpupin.Choice{Count: 2}, lease.Terms{Exclusive: true, Wait: true})
	if err != nil {
		log.Fatal(err)
	}
	defer held.Release()

	train, err := pin.Command(ctx, held.GPUs, "python", "train.py")
	if err != nil {
		log.Fatal(err)
	}
	train.Env, train.Stdout, train.Stderr = held.Environ(train.Env), os.Stdout, os.Stderr
	if err := train.Run(); err != nil {
		log.Print(err)
	}
}
