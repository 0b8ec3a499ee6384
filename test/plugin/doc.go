// Package plugin tests the plug-in's C where it is most likely to break: in many threads, across fork, in loaders
// that are unloaded, and on damaged input. It has only tests. The build tag "heavy" adds sanitizers and a fuzzer.
package plugin
