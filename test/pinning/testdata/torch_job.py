"""Multiplies matrices under PyTorch's profiler, and prints the card's UUID."""

import torch

with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
    ones = torch.ones(256, 256, device="cuda")
    assert (ones @ ones).sum().item() == 256**3
kernels = [
    event for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA
]
assert kernels, "the profiler saw no kernel"
assert torch.cuda.device_count() == 1
print(f"GPU-{torch.cuda.get_device_properties(0).uuid}")
