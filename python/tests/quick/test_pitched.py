import ctypes
import pickle
import random
import weakref

import pytest

import gpupin
import standins
from simulated import cards, events, output
from standins import Consumer, allocate, current_context, in_thread

pytestmark = pytest.mark.machine("server", CUDA_DEVICE_ORDER="PCI_BUS_ID")


class Frame:
    """Owns a decoder's surface."""


def test_both_protocols_address_every_pixel_on_the_owning_gpu():
    surface = allocate(3, 1 << 16)
    rng = random.Random(1)
    types = {"uint8": ("|u1", 1), "int16": ("<i2", 0), "float32": ("<f4", 2), "bool": ("|b1", 6)}
    for _ in range(50):
        dtype = rng.choice(sorted(types))
        typestr, code = types[dtype]
        size, rows, columns, channels = int(typestr[2]), *(rng.randint(1, 9) for _ in range(3))
        pitch = (columns * channels + rng.randint(0, 50)) * size
        start = surface + 8 * rng.randint(0, 99)
        view = gpupin.pitched(start, [rows, columns, channels], dtype, pitch)
        assert view.__cuda_array_interface__ == {
            "version": 3,
            "data": (start, False),
            "shape": (rows, columns, channels),
            "strides": (pitch, channels * size, size),
            "typestr": typestr,
            "stream": 1,
        }
        for version, name in [(None, b"dltensor"), ((1, 1), b"dltensor_versioned")]:
            taken = Consumer(view.__dlpack__(max_version=version))
            assert (taken.name, taken.data, taken.offset) == (name, start, 0)
            assert taken.device == view.__dlpack_device__() == (2, 3)
            assert (taken.shape, taken.dtype) == (view.shape, (code, 8 * size, 1))
            assert taken.strides == (pitch // size, channels, 1)
            taken.delete()
        assert (taken.major, taken.flags) == (1, 0)
    assert (cards("cuda"), current_context()) == ([3], None)


def test_the_owner_lives_exactly_as_long_as_its_views():
    def export(version):
        frame = Frame()
        view = gpupin.pitched(allocate(1), (2, 2), "uint8", 512, owner=frame)
        return weakref.ref(frame), view.__dlpack__(max_version=version)

    for version in [None, (1, 0)]:
        frame, unused = export(version)
        assert frame() is not None
        del unused
        assert frame() is None

        frame, capsule = export(version)
        taken = Consumer(capsule)
        del capsule
        assert frame() is not None
        in_thread(taken.delete)
        assert frame() is None

    # The capsule dies while the exception is on its way up.
    with pytest.raises(TypeError, match="PyCapsule"):
        len(export(None)[1])


def test_a_deleter_may_be_called_after_python_has_ended():
    program = """
import ctypes, gpupin, standins
taken = standins.Consumer(gpupin.pitched(standins.allocate(1), (2, 2), "uint8", 2).__dlpack__())
ctypes.CDLL(None).__cxa_atexit(ctypes.c_void_p(taken.deleter), ctypes.c_void_p(taken.managed), None)
print("exported")
"""
    assert output(program) == "exported"


def test_the_consumers_stream_waits_for_the_producers():
    standins.set_device(2)
    decoder, *others = (standins.made_by("cuStreamCreate", 1) for _ in range(4))
    surface = allocate(2)
    standins.keep_busy(decoder, 600)
    ready = gpupin.pitched(surface, (2, 2), "uint8", 512, stream=None)
    pending = gpupin.pitched(surface, (2, 2), "uint8", 512, stream=decoder)
    assert pending.__cuda_array_interface__["stream"] == decoder
    ready.__dlpack__(stream=others[0])
    pending.__dlpack__(stream=-1)
    pending.__dlpack__(stream=decoder)
    assert events("cuda", "wait") == []
    in_thread(lambda: pending.__dlpack__(stream=others[1]))
    assert [standins.is_busy(stream) for stream in others] == [False, True, False]
    in_thread(pending.__dlpack__)
    assert len(events("cuda", "wait")) == len(events("cuda", "event-end")) == 2
    assert cards("cuda") == [2]
    with pytest.raises(BufferError, match="0 is no stream"):
        pending.__dlpack__(stream=0)


def test_an_impossible_layout_or_export_is_refused():
    surface = allocate(1, 4096)
    gpupin.pitched(surface, (5, 96), "uint8", 1000)  # The last row needs no padding.
    for arguments, message in [
        ((surface, (5, 97), "uint8", 1000), "4097 bytes are needed.*ends after 4096"),
        ((surface, (4, 100, 3), "uint8", 100), "less than a row's 300 bytes"),
        ((surface, (4, 4), "uint8", -512), "less than a row's"),
        ((surface, (4, 4), "float32", 18), "multiple of an element's 4 bytes"),
        ((surface, (1, 4), "uint8", 2**64), "below 2"),
        ((surface + 1, (4, 4), "uint16", 8), "not a multiple of uint16's size"),
        ((surface, (4,), "uint8", 4), "must be .rows, columns."),
        ((surface, (0, 4), "uint8", 4), "at least 1"),
        ((surface, (4, 4), "uint8", 4.0), "whole numbers"),
        ((surface, (4, 4), "pixel", 4), "'pixel' is not an element type"),
    ]:
        with pytest.raises(gpupin.LayoutError, match=message):
            gpupin.pitched(*arguments)
    with pytest.raises(gpupin.LayoutError, match="every thread"):
        gpupin.pitched(surface, (4, 4), "uint8", 4, stream=2)
    for pointer in [None, 0, ctypes.addressof(ctypes.c_int())]:
        with pytest.raises(gpupin.NotDeviceMemoryError):
            gpupin.pitched(pointer, (1, 1), "uint8", 1)

    view = gpupin.pitched(surface, (4, 4), "bfloat16", 8, readonly=True)
    assert not hasattr(view, "__cuda_array_interface__")
    assert Consumer(view.__dlpack__(max_version=(1, 0), dl_device=(2, 1), copy=False)).flags == 1
    for request in [{"copy": True}, {"dl_device": (1, 0)}, {"max_version": None}]:
        with pytest.raises(BufferError):
            view.__dlpack__(**{"max_version": (1, 0), **request})
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(view)
