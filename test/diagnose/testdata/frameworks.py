"""frameworks.py NAME: makes a CUDA context through a framework, or times PyTorch operations."""

import sys
import threading
import time


def load_batch():
    import torch

    torch.ones(8, device="cuda").sum().item()


def torch_thread():
    thread = threading.Thread(target=load_batch)
    thread.start()
    thread.join()


def cupy():
    import cupy

    cupy.zeros(8)


def jax():
    import jax.numpy

    jax.numpy.ones(8).block_until_ready()


def torch_loop():
    """Prints the nanoseconds that one operation takes, for each line of input."""
    import torch

    x = torch.ones(8, device="cuda")
    steps = 2000
    for _ in sys.stdin:
        start = time.perf_counter_ns()
        for _ in range(steps):
            x.add_(1)
        torch.cuda.synchronize()
        print((time.perf_counter_ns() - start) / steps, flush=True)


globals()[sys.argv[1]]()
