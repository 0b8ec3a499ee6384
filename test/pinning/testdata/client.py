"""Programs that use each GPU API in the plainest way, and know nothing of gpupin.

Usage: client.py NAME [ARG]. Each prints one line for each device that it finds or uses.
"""

import ctypes as c
import os
import statistics
import sys
import time
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p


def must(result, ok=0):
    if result != ok:
        sys.exit(f"call failed with {result}")


def pointer(function, *arguments):
    function.restype = c_void_p
    return c_void_p(function(*arguments))


def ints(*values):
    return (c_int * len(values))(*values)


# CUDA


def cuda_devices():
    lib = c.CDLL("libcuda.so.1")
    count = c_int()
    if lib.cuInit(0) == 0:
        must(lib.cuDeviceGetCount(byref(count)))
    return lib, count.value


def cuda(mask=None):
    if mask == "unset":
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    elif mask is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = mask
    lib, count = cuda_devices()
    for ordinal in range(count):
        uuid = c.create_string_buffer(16)
        must(lib.cuDeviceGetUuid_v2(uuid, ordinal))
        print(uuid.raw.hex())


def cuda_context():
    lib, _ = cuda_devices()
    context = c_void_p()
    must(lib.cuDevicePrimaryCtxRetain(byref(context), 0))
    must(lib.cuCtxSetCurrent(context))
    return lib


# OpenCL


def opencl_devices():
    lib = c.CDLL("libOpenCL.so.1")
    platforms, count = (c_void_p * 64)(), c_uint()
    lib.clGetPlatformIDs(64, platforms, byref(count))
    found = []
    for platform in platforms[: count.value]:
        devices, count = (c_void_p * 256)(), c_uint()
        lib.clGetDeviceIDs(c_void_p(platform), c_uint64(0xFFFFFFFF), 256, devices, byref(count))
        found += [(platform, c_void_p(d)) for d in devices[: count.value]]
    return lib, found


def opencl_info(lib, device, what, size):
    value = c.create_string_buffer(size)
    lib.clGetDeviceInfo(device, what, c_size_t(size), value, None)
    return value


def opencl():
    lib, found = opencl_devices()
    for _, device in found:
        print(opencl_info(lib, device, 0x102B, 1024).value.decode())


def run_kernel(lib, context, device):
    source = c_char_p(
        b"kernel void square(global int *v) { int i = get_global_id(0); v[i] = i * i; }"
    )
    queue = pointer(lib.clCreateCommandQueue, context, device, c_uint64(0), None)
    program = pointer(lib.clCreateProgramWithSource, context, 1, byref(source), None, None)
    must(lib.clBuildProgram(program, 1, byref(device), None, None, None))
    kernel = pointer(lib.clCreateKernel, program, b"square", None)
    buffer = pointer(lib.clCreateBuffer, context, c_uint64(1), c_size_t(256), None, None)
    must(lib.clSetKernelArg(kernel, 0, c_size_t(8), byref(buffer)))
    must(
        lib.clEnqueueNDRangeKernel(queue, kernel, 1, None, byref(c_size_t(64)), None, 0, None, None)
    )
    out = (c_int * 64)()
    must(lib.clEnqueueReadBuffer(queue, buffer, 1, c_size_t(0), c_size_t(256), out, 0, None, None))
    must(list(out), [i * i for i in range(64)])
    print(opencl_info(lib, device, 0x102B, 1024).value.decode())


def opencl_kernel():
    """Runs a kernel on every device."""
    lib, found = opencl_devices()
    for _, device in found:
        run_kernel(
            lib, pointer(lib.clCreateContext, None, 1, byref(device), None, None, None), device
        )


def opencl_largest():
    """Takes the device with the most memory, as image libraries do."""
    lib, found = opencl_devices()
    device = max(
        (d for _, d in found),
        key=lambda d: c_uint64.from_buffer(opencl_info(lib, d, 0x101F, 8)).value,
    )
    run_kernel(lib, pointer(lib.clCreateContext, None, 1, byref(device), None, None, None), device)


def opencl_from_type():
    """Never lists devices, but asks the first platform for a context on all of them."""
    lib, found = opencl_devices()
    properties = (c_size_t * 3)(0x1084, found[0][0], 0)
    context = pointer(
        lib.clCreateContextFromType, properties, c_uint64(0xFFFFFFFF), None, None, None
    )
    devices, size = (c_void_p * 256)(), c_size_t()
    must(lib.clGetContextInfo(context, 0x1081, c_size_t(2048), devices, byref(size)))
    for device in devices[: size.value // 8]:
        print(opencl_info(lib, c_void_p(device), 0x102B, 1024).value.decode())


# EGL and GL, with every function found through dlsym or eglGetProcAddress


class GL:
    def __init__(self):
        self.egl = c.CDLL("libEGL.so.1")

    def function(self, name, result=c_int):
        address = pointer(self.egl.eglGetProcAddress, name.encode()).value
        return address and c.CFUNCTYPE(result)(address)

    def __getattr__(self, name):
        return self.function(name)

    def devices(self):
        devices, count = (c_void_p * 256)(), c_int()
        if self.eglQueryDevicesEXT:
            self.eglQueryDevicesEXT(256, devices, byref(count))
        return devices[: count.value]

    def open(self, index=None):
        egl = self.egl
        if index is None:
            display = pointer(egl.eglGetDisplay, None)
        else:
            display = pointer(
                egl.eglGetPlatformDisplay, 0x313F, c_void_p(self.devices()[int(index)]), None
            )
        if not display or not egl.eglInitialize(display, None, None):
            return False
        config, count = c_void_p(), c_int()
        egl.eglChooseConfig(
            display, ints(0x3033, 1, 0x3040, 8, 0x3024, 8, 0x3038), byref(config), 1, byref(count)
        )
        egl.eglBindAPI(0x30A2)
        surface = pointer(
            egl.eglCreatePbufferSurface, display, config, ints(0x3057, 8, 0x3056, 8, 0x3038)
        )
        context = pointer(egl.eglCreateContext, display, config, None, None)
        must(egl.eglMakeCurrent(display, surface, surface, context), 1)
        return True

    def vertex_buffer(self, vertices):
        name = c_uint()
        self.glGenBuffers(1, byref(name))
        self.glBindBuffer(0x8892, name)
        self.glBufferData(0x8892, c_size_t(24), vertices, 0x88E8)
        return name

    def draw(self):
        """Draws the bound buffer's triangle in green, and checks that it covers the middle."""
        self.glClear(0x4000)
        self.glColor3ub(0, 255, 0)
        self.glEnableClientState(0x8074)
        self.glVertexPointer(2, 0x1406, 0, None)
        self.glDrawArrays(4, 0, 3)
        pixel = c.create_string_buffer(4)
        self.glReadPixels(4, 4, 1, 1, 0x1908, 0x1401, pixel)
        must(pixel.raw[:3], b"\0\xff\0")
        print(self.function("glGetString", c_char_p)(0x1F01).decode())


TRIANGLE = (c.c_float * 6)(-1, -1, 3, -1, -1, 3)


def egl():
    for device in GL().devices():
        print(hex(device))


def gl(index=None):
    """Draws on the default display, or on the EGL device with that index."""
    g = GL()
    if g.open(index):
        g.vertex_buffer(TRIANGLE)
        g.draw()


def gl_cuda():
    """Draws on the default display from vertices that CUDA's device 0 wrote."""
    g, lib = GL(), cuda_context()
    must(g.open(), True)
    buffer = g.vertex_buffer((c.c_float * 6)())
    resource, address, size = c_void_p(), c_uint64(), c_size_t()
    must(lib.cuGraphicsGLRegisterBuffer(byref(resource), buffer, 0))
    must(lib.cuGraphicsMapResources(1, byref(resource), None))
    must(lib.cuGraphicsResourceGetMappedPointer_v2(byref(address), byref(size), resource))
    must(lib.cuMemcpyHtoD_v2(address, TRIANGLE, c_size_t(24)))
    must(lib.cuGraphicsUnmapResources(1, byref(resource), None))
    g.draw()


# Vulkan, as a version 1.0 program. Structs are laid out in 64-bit words.


def words(*values):
    return (c_uint64 * len(values))(*values)


def vulkan_devices():
    lib = c.CDLL("libvulkan.so.1")
    instance, devices, count = c_void_p(), (c_void_p * 256)(), c_uint(256)
    if lib.vkCreateInstance(words(1, 0, 0, 0, 0, 0, 0, 0), None, byref(instance)) != 0:
        return lib, []
    if lib.vkEnumeratePhysicalDevices(instance, byref(count), devices) != 0:
        return lib, []
    return lib, [c_void_p(d) for d in devices[: count.value]]


def vulkan_name(lib, device):
    properties = c.create_string_buffer(1024)
    lib.vkGetPhysicalDeviceProperties(device, properties)
    return properties.raw[20:].split(b"\0")[0].decode()


def vulkan():
    lib, devices = vulkan_devices()
    for device in devices:
        print(vulkan_name(lib, device))


def vulkan_open():
    lib, devices = vulkan_devices()
    priority, device = c.c_float(1), c_void_p()
    queue = words(2, 0, 0, 1, c.addressof(priority))
    must(
        lib.vkCreateDevice(
            devices[0], words(3, 0, 1 << 32, c.addressof(queue), 0, 0, 0, 0, 0), None, byref(device)
        )
    )
    return lib, devices[0], device


def vulkan_first():
    """Allocates memory on device 0, whatever that is."""
    lib, physical, device = vulkan_open()
    must(lib.vkAllocateMemory(device, words(5, 0, 4096, 0), None, byref(c_void_p())))
    must(lib.vkDeviceWaitIdle(device))
    print(vulkan_name(lib, physical))


# Timing


def time_start(api):
    """Prints the nanoseconds that it takes to list the devices."""
    start = time.perf_counter_ns()
    {
        "cuda": cuda_devices,
        "opencl": opencl_devices,
        "egl": lambda: GL().devices(),
        "vulkan": vulkan_devices,
    }[api]()
    print(time.perf_counter_ns() - start, flush=True)
    os._exit(0)


def batch(function, arguments):
    start = time.perf_counter_ns()
    for _ in range(1000):
        function(*arguments)
    return time.perf_counter_ns() - start


def time_call(api):
    """Prints a call's cost in empty calls, since a processor's speed varies between processes."""
    if api == "cuda":
        function, arguments = cuda_context().cuCtxSynchronize, ()
    elif api == "opencl":
        lib, found = opencl_devices()
        device = found[-1][1]
        context = pointer(lib.clCreateContext, None, 1, byref(device), None, None, None)
        function, arguments = lib.clRetainContext, (context,)
    elif api == "egl":
        g = GL()
        g.open(0)
        function, arguments = g.glGetError, ()
    else:
        lib, _, device = vulkan_open()
        function, arguments = lib.vkGetDeviceQueue, (device, 0, 0, byref(c_void_p()))
    print(
        statistics.median(
            batch(function, arguments) / batch(c.CDLL(None).abs, (0,)) for _ in range(100)
        ),
        flush=True,
    )
    os._exit(0)


globals()[sys.argv[1].replace("-", "_")](*sys.argv[2:])
