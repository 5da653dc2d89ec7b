import gc
import os
import sys
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

import fast_configs
import pytest
from hypothesis import settings

from rlnlp.cli.process import exit_quickly

# The same examples on every run. Search further with --hypothesis-profile default.
settings.register_profile("seeded", derandomize=True)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # each worker has one core

# The interpreters that tests start import this checkout, whichever one is installed.
_SOURCE = str(Path(__file__).parents[1] / "src")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_SOURCE, os.environ.get("PYTHONPATH")]))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    exit_quickly()  # or Triton would report the frozen objects as leaks
    gc.disable()  # importing makes a million objects and no garbage
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def _freeze_survivors():
    """Every run collects garbage after each stage. This keeps the libraries that tests import out of that search."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _fast_libraries():
    with pytest.MonkeyPatch.context() as patch:
        fast_configs.speed_up(patch)
        # Every new Trainer would search all the installed packages for callbacks.
        patch.setattr("lightning_fabric.utilities.registry.entry_points", cache(entry_points))
        yield


@pytest.fixture(scope="session", autouse=True)
def _own_cache_and_state(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RLNLP_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def with_figures():
    """Ask for this fixture to have curves.svg and a report's figures drawn. Drawing takes longer than a tiny run."""


@pytest.fixture(autouse=True)
def _no_figures_unless_asked(request, monkeypatch):
    if "with_figures" not in request.fixturenames:
        monkeypatch.setattr("rlnlp.analysis.curves.draw_curves", lambda *_: "")
        monkeypatch.setattr("rlnlp.analysis.report.writing.draw_block", lambda *_: [])


@pytest.fixture
def real_data():
    return Path(os.environ["RLNLP_TEST_DATA"])


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_data") and not os.environ.get("RLNLP_TEST_DATA"):
        pytest.skip("RLNLP_TEST_DATA is not set")
    if item.get_closest_marker("hub") and not os.environ.get("RLNLP_TEST_HUB"):
        pytest.skip("RLNLP_TEST_HUB is not set")
    if item.get_closest_marker("lazy_imports") and sys.version_info < (3, 15):
        pytest.skip("imports are lazy from Python 3.15 on")
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")
