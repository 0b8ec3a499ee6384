package conformance

import (
	"testing"

	"github.com/gpupin/gpupin/cuda"
	"github.com/gpupin/gpupin/internal/gputest"
	"github.com/gpupin/gpupin/internal/sim/simtest"
)

// subject is the GPU under test. Each test has it freshly opened.
type subject struct {
	*cuda.Device
	stream *cuda.Stream
	// computes is false on the simulator, whose kernels do not run.
	computes bool
}

func (s subject) kernel(name string) *cuda.Kernel {
	return must(must(s.Compile(gputest.Kernels)).Kernel(name))
}

func open(t testing.TB, computes bool) subject {
	dev := must(cuda.OpenOrdinal(0))
	t.Cleanup(func() { ok(t, dev.Close()) })
	return subject{dev, must(dev.NewStream()), computes}
}

func suite(t *testing.T, computes bool) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	keep := must(cuda.OpenOrdinal(0)) // a real context takes long to make
	for _, test := range []struct {
		name string
		run  func(*testing.T, subject)
	}{
		{"driver/masks", driverReadsMasks},
		{"driver/no context", driverWithoutContext},
		{"driver/two contexts", driverWithTwoContexts},
		{"driver/pointers", driverKnowsPointers},
		{"driver/refusals", driverRefuses},
		{"guard restores the thread", guardRestoresTheThread},
		{"kernel agrees with the CPU", kernelAgreesWithTheCPU},
		{"PTX takes every kind of argument", ptxTakesEveryKindOfArgument},
		{"launches are checked", launchesAreChecked},
		{"launches allocate nothing", launchesAllocateNothing},
		{"broken code is explained", brokenCodeIsExplained},
		{"copies move the right bytes", copiesMoveTheRightBytes},
		{"images keep their pixels", imagesKeepTheirPixels},
		{"bad memory is refused", badMemoryIsRefused},
		{"waits can be cancelled", waitsCanBeCancelled},
		{"queued work keeps its memory", queuedWorkKeepsItsMemory},
		{"DLPack goes there and back", dlpackGoesThereAndBack},
		{"JPEG matches its source", jpegMatchesItsSource},
		{"JPEG decodes", jpegDecodes},
		{"JPEG keeps memory flat", jpegKeepsMemoryFlat},
		{"GL draws what CUDA wrote", glDrawsWhatCUDAWrote},
		{"OpenCL agrees with the CPU", openCLAgreesWithTheCPU},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, open(t, computes)) })
	}
	ok(t, keep.Close())
	if gputest.Active(t, 0) {
		t.Error("the context outlived every Device")
	}
}

func TestSimulated(t *testing.T) {
	simtest.NeedLoaders(t)
	if gputest.OnMachine(t, "laptop") != nil {
		suite(t, false)
	}
}

var (
	ok    = gputest.OK
	fails = gputest.Fails
)

func must[T any](value T, err error) T  { return gputest.Must(value, err) }
func errOf[T any](_ T, err error) error { return err }
