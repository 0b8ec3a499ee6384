"""Real codecs and image filters on a real GPU."""

import h264
import pytest

import gpupin
from standins import current_context, in_thread

np = pytest.importorskip("numpy")
pytestmark = pytest.mark.machine(None, "gpupin", "run", "--gpu", "nvidia", "--")


@pytest.mark.parametrize(("suffix", "tolerance"), [("tiff", 0), ("jpg", 2)])
def test_nvimagecodec_saves_a_tensor_from_new_threads(suffix, tolerance, tmp_path):
    torch = pytest.importorskip("torch")
    nvimgcodec = pytest.importorskip("nvidia.nvimgcodec")
    y, x = torch.meshgrid(torch.arange(480), torch.arange(640), indexing="ij")
    torch.cuda.synchronize()
    shared = current_context()

    def save(tensor, path):
        before = current_context()
        with gpupin.on(tensor) as device:
            nvimgcodec.Encoder(device_id=device.ordinal).write(path, tensor)
            inside = current_context()
        return before, inside, current_context()

    for number in range(4):
        pixels = torch.stack([x // 3, y // 2, (x + y) // 8 + 30 * number], -1).byte()
        path = str(tmp_path / f"{number}.{suffix}")
        assert in_thread(save, pixels.cuda(), path) == (None, shared, None)
        with open(path, "rb") as file:
            assert file.read(2) == {"tiff": b"II", "jpg": b"\xff\xd8"}[suffix]
        image = nvimgcodec.Decoder().read(path)
        assert gpupin.device_of(image).ordinal == 0
        decoded = np.asarray(image.cpu()).astype(int)
        assert decoded.shape == pixels.shape
        assert np.abs(decoded - pixels.numpy()).mean() <= tolerance


def test_a_decoded_video_frame_becomes_a_tensor_without_a_copy():
    torch = pytest.importorskip("torch")
    nvc = pytest.importorskip("PyNvVideoCodec")
    height, width = 240, 336
    random = np.random.default_rng(1)
    luma = random.integers(16, 236, (height, width), np.uint8)
    cb, cr = random.integers(16, 241, (2, height // 2, width // 2), np.uint8)
    video = np.frombuffer(h264.encode(luma, cb, cr), np.uint8)

    decoder = nvc.CreateDecoder(gpuid=0, codec=nvc.cudaVideoCodec.H264, usedevicememory=True)
    packet = nvc.PacketData()
    packet.bsl_data, packet.bsl = video.ctypes.data, video.nbytes
    (frame,) = [*decoder.Decode(packet), *decoder.Decode(nvc.PacketData())]

    address = frame.GetPtrToPlane(0)
    pitch = frame.cuda()[0].__cuda_array_interface__["strides"][0]
    assert gpupin.device_of(frame) == gpupin.device_of(address)
    assert gpupin.device_of(frame).uuid == next(gpu.id for gpu in gpupin.gpus() if gpu.allowed)
    for plane, shape, expected in [
        (0, (height, width), luma),
        (0, (height, 100), luma[:, :100]),
        (1, (height // 2, width // 2, 2), np.stack([cb, cr], -1)),
    ]:
        address = frame.GetPtrToPlane(plane)
        view = gpupin.pitched(address, shape, "uint8", pitch, owner=(decoder, frame))
        tensor = torch.from_dlpack(view)
        assert (tensor.data_ptr(), tensor.stride(0)) == (address, pitch)
        assert np.array_equal(tensor.cpu().numpy(), expected)


@pytest.mark.machine(None)
def test_pyclesperanto_filters_on_the_selected_card():
    cle = pytest.importorskip("pyclesperanto_prototype")
    opencl = pytest.importorskip("pyopencl")
    (identity,) = gpupin.select("nvidia")
    image = np.zeros((64, 64), np.float32)
    image[20, 30] = 9
    expected = np.zeros_like(image)
    expected[19:22, 29:32] = 1
    assert np.allclose(cle.pull(cle.mean_box(image, radius_x=1, radius_y=1)), expected)

    device = cle.get_device().device
    assert [d for platform in opencl.get_platforms() for d in platform.get_devices()] == [device]
    gpu = next(gpu for gpu in gpupin.gpus() if gpu.id == identity)
    assert (device.name, f"{device.pci_bus_id_nv:02x}") == (gpu.name, gpu.pci.split(":")[1])
    with pytest.raises(gpupin.TooLateError, match="OpenCL"):
        gpupin.select("none")
