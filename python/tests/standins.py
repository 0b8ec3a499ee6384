"""Stand-ins for GPU libraries, written on the driver API, since the CUDA runtime cannot be faked.

They share no code with the package.
"""

import ctypes
import functools
import struct
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p, py_object


@functools.cache
def driver():
    return ctypes.CDLL("libcuda.so.1")


def call(function, *arguments):
    result = getattr(driver(), function)(*arguments)
    assert result == 0, f"{function} gave {result}"


def made_by(function, *arguments):
    """Return the handle or address that a function writes to its first argument."""
    handle = c_uint64()
    call(function, byref(handle), *arguments)
    return handle.value


def current_context():
    return made_by("cuCtxGetCurrent") or None


def current_ordinal():
    return made_by("cuCtxGetDevice")


def set_device(ordinal):
    """Do what cudaSetDevice does: replace the top of the thread's stack."""
    call("cuInit", 0)
    call("cuCtxSetCurrent", c_void_p(made_by("cuDevicePrimaryCtxRetain", ordinal)))


def runtime_malloc(size):
    """Do what cudaMalloc does: on a thread with no context, take device 0."""
    call("cuInit", 0)
    if current_context() is None:
        set_device(0)
    return made_by("cuMemAlloc_v2", c_size_t(size))


def in_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def allocate(ordinal, size=4096):
    """Return memory on a device, leaving this thread as it is."""
    return in_thread(lambda: (set_device(ordinal), runtime_malloc(size))[1])


def keep_busy(stream, seconds):
    """Queue the simulator's one kernel that takes time."""
    ptx = b""".version 7.0
.target sm_70
.address_size 64
.visible .entry gpusim_sleep(
    .param .u64 nanoseconds
)
{ ret; }
"""
    module = c_void_p(made_by("cuModuleLoadData", ptx))
    kernel = c_void_p(made_by("cuModuleGetFunction", module, b"gpusim_sleep"))
    time = c_int64(seconds * 10**9)
    parameters = (c_void_p * 1)(ctypes.addressof(time))
    call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, c_void_p(stream), parameters, None)


def is_busy(stream):
    return driver().cuStreamQuery(c_void_p(stream)) == 600


def start_opencl():
    assert ctypes.CDLL("libOpenCL.so.1").clGetPlatformIDs(0, None, byref(c_int())) == 0


def start_egl():
    get_display = ctypes.CDLL("libEGL.so.1").eglGetDisplay
    get_display.restype = c_void_p
    assert get_display(None)


def start_vulkan():
    info = struct.pack("i4x56x", 1)
    assert ctypes.CDLL("libvulkan.so.1").vkCreateInstance(info, None, byref(c_void_p())) == 0


def _python_api(name, *types):
    return ctypes.PYFUNCTYPE(*types)((name, ctypes.pythonapi))


class Consumer:
    """Takes a DLPack capsule as an array library would, reading it by the header's offsets."""

    USED = c_char_p(b"used_dltensor")

    def __init__(self, capsule):
        self.name = _python_api("PyCapsule_GetName", c_char_p, py_object)(capsule)
        get_pointer = _python_api("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
        self.managed = get_pointer(capsule, self.name)
        _python_api("PyCapsule_SetName", c_int, py_object, c_char_p)(capsule, self.USED)
        if self.name == b"dltensor_versioned":
            self.major, _, _, self.deleter, self.flags = read("IIPPQ", self.managed)
            tensor = self.managed + 32
        else:
            tensor = self.managed
            _, self.deleter = read("PP", self.managed + 48)
        self.data, kind, ordinal, ndim, *dtype, shape, strides, self.offset = read(
            "PiiiBBHPPQ", tensor
        )
        self.device, self.dtype = (kind, ordinal), tuple(dtype)
        self.shape, self.strides = read(f"{ndim}q", shape), read(f"{ndim}q", strides)

    def delete(self):
        """Call the deleter without the GIL."""
        ctypes.CFUNCTYPE(None, c_void_p)(self.deleter)(self.managed)


def read(layout, address):
    return struct.unpack(layout, ctypes.string_at(address, struct.calcsize(layout)))
