"""DLPack capsules: reads other libraries', and makes ours through the plug-in."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from ctypes import POINTER, c_bool, c_char_p, c_int64, c_void_p, py_object
from typing import Any

from gpupin import _command

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
INT, UINT, FLOAT, BFLOAT, COMPLEX, BOOL = 0, 1, 2, 4, 5, 6
NO_SYNC = -1


class Tensor(ctypes.Structure):
    """DLTensor, with its device and type spread out."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def address_of(array: Any) -> int:
    """Return where a DLPack producer's data starts. The capsule stays unused, and frees itself."""
    capsule = array.__dlpack__(stream=NO_SYNC)
    prototype = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)
    pointer = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    tensor = Tensor.from_address(pointer)
    return int((tensor.data or 0) + tensor.byte_offset)


def integers(values: Sequence[int]) -> ctypes.Array[c_int64]:
    """Return a shape or strides in C memory. A Tensor keeps what it is given alive."""
    return (c_int64 * len(values))(*values)


def capsule(tensor: Tensor, owner: object, *, versioned: bool, read_only: bool) -> object:
    """Return a capsule that keeps the tensor and owner alive until its consumer is done."""
    return _capsule_maker()(ctypes.byref(tensor), (tensor, owner), versioned, read_only)


@functools.cache
def _capsule_maker() -> Any:
    plugin = ctypes.PyDLL(_command.run("plugin").removesuffix("\n"))
    prototype = ctypes.PYFUNCTYPE(py_object, POINTER(Tensor), py_object, c_bool, c_bool)
    return prototype(("gpupin_dlpack_capsule", plugin))
