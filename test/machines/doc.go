// Package machines tests the gpupin command on every kind of simulated machine, with sound and faulty drivers
// and in awkward homes. It has only tests. The build tag "heavy" adds many more random machines.
package machines
