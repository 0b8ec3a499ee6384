import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _children(monkeypatch):
    """Let child processes import the tests' modules, and keep them on loopback."""
    here = Path(__file__).parent
    folders = [str(here / "loopback"), str(here), os.environ["PYTHONPATH"]]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(folders))
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES", "[]")
