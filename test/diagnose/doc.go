// Package diagnose tests the commands ps, trace, doctor and capture, on the simulator and on a real GPU.
package diagnose
