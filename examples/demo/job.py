"""Takes the OpenCL device with the most memory, as many imaging libraries do.

It knows nothing of gpupin.
"""

import ctypes

DEVICE_TYPE_ALL = ctypes.c_uint64(0xFFFFFFFF)
DEVICE_MEMORY = 0x101F
DEVICE_NAME = 0x102B
ROOM = 256

opencl = ctypes.CDLL("libOpenCL.so.1")


def devices() -> list[int]:
    """Return every device of every platform."""
    platforms, count = (ctypes.c_void_p * ROOM)(), ctypes.c_uint()
    opencl.clGetPlatformIDs(ROOM, platforms, ctypes.byref(count))
    found: list[int] = []
    for platform in platforms[: count.value]:
        handles, count = (ctypes.c_void_p * ROOM)(), ctypes.c_uint()
        opencl.clGetDeviceIDs(
            ctypes.c_void_p(platform), DEVICE_TYPE_ALL, ROOM, handles, ctypes.byref(count)
        )
        found += handles[: count.value]
    return found


def describe(device: int) -> tuple[int, str]:
    """Return a device's memory and name."""
    memory, name = ctypes.c_uint64(), ctypes.create_string_buffer(ROOM)
    opencl.clGetDeviceInfo(
        ctypes.c_void_p(device), DEVICE_MEMORY, ctypes.c_size_t(8), ctypes.byref(memory), None
    )
    opencl.clGetDeviceInfo(ctypes.c_void_p(device), DEVICE_NAME, ctypes.c_size_t(ROOM), name, None)
    return memory.value, name.value.decode()


memory, name = max(describe(device) for device in devices())
print(f"running on {name} ({memory / 2**30:.1f} GiB)")
