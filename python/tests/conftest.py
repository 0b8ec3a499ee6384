"""Runs each test marked "machine" in a process of its own, on a simulated machine.

A process can start CUDA only once, so nearly every test needs a fresh one.
"""

import os
import subprocess
import sys

import pytest

INSIDE = "GPUPIN_TEST_INSIDE"
TIME_LIMIT = 300


def pytest_configure(config):
    config.addinivalue_line(
        "markers",
        "machine(name, *wrapper, **env): run in a new process on gpusim's machine of that name "
        "(None for this one), behind a wrapper command",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    mark = pyfuncitem.get_closest_marker("machine")
    if mark is None or INSIDE in os.environ:
        return None
    machine, *wrapper = mark.args
    folder = pyfuncitem.funcargs["tmp_path"]
    env = {**os.environ, INSIDE: "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    if machine is not None:
        unwanted = ("DISPLAY", "WAYLAND_DISPLAY", "CUDA_VISIBLE_DEVICES", "GPUPIN_GPU")
        env = {name: value for name, value in env.items() if name not in unwanted}
        env["XDG_CONFIG_HOME"] = str(folder / "config")
        # Tests that run side by side must not see each other's claims.
        locks = f"GPUPIN_LOCK_DIR={folder / 'locks'}"
        log = str(folder / "events")
        wrapper = ["gpusim", "--quiet", "--log", log, machine, "--", "env", locks, *wrapper]
    test = f"{pyfuncitem.path}::{pyfuncitem.name}"
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={folder / 'inside'}"]
    result = subprocess.run(
        [*wrapper, sys.executable, "-m", "pytest", *options, "-rs", test],
        env={**env, **mark.kwargs},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=TIME_LIMIT,
    )
    if result.returncode == 0 and "1 skipped" in result.stdout:
        pytest.skip(result.stdout)
    if result.returncode != 0 or "1 passed" not in result.stdout:
        pytest.fail(f"status {result.returncode}\n{result.stdout}", pytrace=False)
    return True


@pytest.fixture(autouse=True)
def _folder(tmp_path):
    """Give the hook above a folder for every test."""
