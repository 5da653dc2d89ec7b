import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

# The same examples on every run. Search further with --hypothesis-profile default.
settings.register_profile("seeded", derandomize=True)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # each worker has one core


@pytest.fixture(scope="session", autouse=True)
def _own_cache_and_state(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RLNLP_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def real_data():
    return Path(os.environ["RLNLP_TEST_DATA"])


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_data") and not os.environ.get("RLNLP_TEST_DATA"):
        pytest.skip("RLNLP_TEST_DATA is not set")
    if item.get_closest_marker("lazy_imports") and sys.version_info < (3, 15):
        pytest.skip("imports are lazy from Python 3.15 on")
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")
