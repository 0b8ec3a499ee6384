"""Installs the package as users do, and runs it where there is neither Go nor a C compiler."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]

PROGRAM = """
import subprocess, gpupin, standins
gpupin.select("GTX")
gpupin.pitched(standins.allocate(0), (2, 2), "uint8", 2).__dlpack__()
subprocess.run(["gpusim-list", "opencl"])
print(gpupin.__file__)
"""


def pip(*arguments, **env):
    # Without PYTHONPATH, pip does not see the source, and may reach its package index.
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [sys.executable, "-m", "pip", *arguments]
    return subprocess.run(command, env={**clean, **env}, capture_output=True, text=True)


def install(prefix, source):
    venv.create(prefix)
    result = pip("--python", prefix / "bin/python", "install", source)
    assert result.returncode == 0, result.stderr


def on_bare_laptop(folder, *command, site=""):
    """Run with a new cache, and with only the simulator's lister on PATH."""
    bare = 'PATH=$(dirname "$(command -v gpusim-list)") XDG_CACHE_HOME=$0 CC= exec "$@"'
    wrapper = ["gpusim", "--quiet", "laptop", "--", "sh", "-c", bare, folder / "cache"]
    env = {**os.environ, "PYTHONPATH": f"{ROOT}/python/tests:{site}".rstrip(":")}
    return subprocess.check_output([*wrapper, *command], env=env, cwd=folder, text=True).split()


def check_installation(prefix):
    seen, module = on_bare_laptop(prefix, prefix / "bin/python", "-c", PROGRAM)
    assert seen == "0"
    assert Path(module).is_relative_to(prefix)
    command = prefix / "bin/gpupin"
    assert command.read_bytes().startswith(b"\x7fELF")
    assert on_bare_laptop(prefix, command, "run", "--gpu", "intel", "gpusim-list", "egl") == ["1"]


def test_a_wheel_brings_the_command_and_needs_no_compiler(tmp_path):
    def make_wheel(folder, *variables):
        command = ["make", "-s", "-C", ROOT, "wheel", f"WHEEL_DIR={tmp_path / folder}", *variables]
        subprocess.run(command, env={**os.environ, "PYTHONPATH": ""}, check=True)
        (wheel,) = (tmp_path / folder).iterdir()
        return wheel

    wheel = make_wheel("built")
    install(tmp_path / "venv", wheel)
    check_installation(tmp_path / "venv")
    site = tmp_path / "target"
    assert pip("install", "--target", site, wheel).returncode == 0
    assert on_bare_laptop(tmp_path, sys.executable, "-c", PROGRAM, site=site)[0] == "0"

    binary = tmp_path / "foreign"
    binary.write_bytes(b"\x7fELF for another machine")
    given = [f"WHEEL_BINARY={binary}", "WHEEL_PLATFORM=manylinux2014_aarch64", "WHEEL_VERSION=9.8"]
    wheel = make_wheel("given", *given)
    assert wheel.name == "gpupin-9.8-py3-none-manylinux2014_aarch64.whl"
    with zipfile.ZipFile(wheel) as archive:
        assert archive.read("gpupin-9.8.data/scripts/gpupin") == binary.read_bytes()
        assert "gpupin/py.typed" in archive.namelist()


@pytest.mark.parametrize("source", [str(ROOT), f"git+file://{ROOT}"], ids=["clone", "url"])
def test_pip_builds_it_from_source(source, tmp_path):
    if source.startswith("git") and not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("this copy of the source is not a git repository")
    install(tmp_path, source)
    check_installation(tmp_path)


def test_a_build_without_go_says_so(tmp_path):
    result = pip("wheel", "--wheel-dir", tmp_path, ROOT, GO="no-such-go")
    assert result.returncode != 0
    assert "building gpupin needs Go and a C compiler" in result.stdout + result.stderr
