"""Real pyclesperanto, with the OpenCL loader in pyopencl's wheel, in real dask workers."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import gpupin
from simulated import cards

pytestmark = pytest.mark.machine("laptop")

GTX = ("NVIDIA GeForce GTX 1650 Ti", [0])
INTEL = ("Intel(R) UHD Graphics [0x9bc4]", [1])
RUN = ["gpupin", "run", "--"]


def run_notebook(*steps, wrapper=()):
    command = [*wrapper, sys.executable, Path(__file__).with_name("notebook.py"), *steps]
    return subprocess.run(command, capture_output=True, text=True, timeout=240)


def filtered_on(*steps, wrapper=()):
    """Return the device that the workers name, and the cards that ran kernels."""
    result = run_notebook(*steps, wrapper=wrapper)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip(), cards("opencl", "launch")


def test_workers_take_the_integrated_gpu_whatever_the_notebook_chose():
    assert filtered_on("cle.select_device") == INTEL


def test_run_with_no_selector_gives_them_the_discrete_gpu():
    assert filtered_on(wrapper=RUN) == GTX


def test_select_after_the_imports_reaches_them():
    assert filtered_on("select") == GTX


def test_once_opencl_is_in_use_select_needs_children_only():
    refused = run_notebook("cle.select_device", "select")
    assert "gpupin.TooLateError: too late to choose a GPU: OpenCL has" in refused.stderr
    assert filtered_on("cle.select_device", "children_only") == GTX


def test_a_gpu_cluster_takes_the_discrete_gpu():
    assert filtered_on("cle.select_device", "GPUCluster") == GTX


@pytest.mark.parametrize(("steps", "wrapper"), [([], RUN), (["GPUCluster"], [])])
def test_a_config_file_turns_that_round(steps, wrapper):
    config = Path(os.environ["XDG_CONFIG_HOME"], "gpupin/config.toml")
    config.parent.mkdir(parents=True)
    config.write_text('gpu = "intel"\n')
    assert filtered_on(*steps, wrapper=wrapper) == INTEL


def test_a_numpy_array_is_refused():
    import numpy as np

    with pytest.raises(gpupin.NotDeviceMemoryError, match="this ndarray is in the host's memory"):
        gpupin.device_of(np.ones(4))
