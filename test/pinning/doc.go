// Package pinning tests the command from outside: real clients and loaders, on simulated machines, on real
// software drivers, and with the tag "hardware" on a real GPU.
package pinning
