// Package stack sizes the stacks of goroutines that are known to go deep.
package stack

import "runtime"

// Grow makes room for a Frame while a new goroutine's stack is nearly empty. The way down through
// the SDK or a template would otherwise have a deep stack copied several times.
//
//go:noinline
func Grow[Frame any]() {
	var frame Frame
	runtime.KeepAlive(&frame)
}
