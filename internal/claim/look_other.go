//go:build !linux

package claim

import "github.com/gpupin/gpupin/internal/environ"

// Look finds nothing, since claims can be made only on Linux.
func Look(environ.Env, []string) View { return View{} }

// Owns is never true on this system.
func (Entry) Owns(int) bool { return false }

func self() process { return process{} }

func (process) state() State { return Unseen }
