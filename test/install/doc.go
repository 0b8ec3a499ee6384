// Package install tests each way to install gpupin, away from its source. It has only tests, which have the
// build tag "heavy" and need what "make dist" builds; "make test-install" does both.
package install
