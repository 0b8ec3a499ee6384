// Package abi holds the C declarations of the GPU APIs, written by hand so that gpupin builds with no
// vendor SDK. Code behind cgo takes -I to this folder; code that is compiled at run time uses [Headers].
//
// The headers declare only what the project uses, under the real names. A function f appears as a pointer
// type, PFN_f (EGL has names of its own for these). A struct member whose name starts with "unused" stands
// in for members that nothing here reads. "make abicheck" compares everything with the vendors' headers.
package abi

import "embed"

// Headers holds every header of this folder.
//
//go:embed *.h
var Headers embed.FS
