"""What a test on a simulated machine can ask it. GPUs go by their place in the machine's file."""

import json
import os
import subprocess
import sys
from pathlib import Path


def sees(api):
    """Return the cards that an API shows to a new child of this process."""
    return subprocess.check_output(["gpusim-list", api], text=True).split()


def events(api, event):
    log = Path(os.environ["GPUSIM_LOG"])
    logged = map(json.loads, log.read_text().splitlines() if log.exists() else [])
    return [entry for entry in logged if (entry["api"], entry["event"]) == (api, event)]


def cards(api, event="context", pid=None):
    """Return the cards on which something happened, in the given process or in any."""
    return sorted({entry["gpu"] for entry in events(api, event) if pid in (None, entry["pid"])})


def forget_events():
    Path(os.environ["GPUSIM_LOG"]).write_text("")


def python(source, *wrapper, **env):
    """Run a program in a new interpreter, and return the finished process."""
    return subprocess.run(
        [*wrapper, sys.executable, "-c", source],
        env={**os.environ, **env},
        capture_output=True,
        text=True,
        timeout=120,
    )


def output(source, *wrapper, **env):
    """Run a program that must succeed, and return what it printed."""
    result = python(source, *wrapper, **env)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
