"""What a result was computed with."""

__lazy_modules__ = ["torch"]

import functools
import json
import platform
import subprocess
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any

import torch

from rlnlp.data.cache import code_digest
from rlnlp.version import __version__


@functools.cache
def software() -> dict[str, Any]:
    # Unlike its metadata, torch's own version names the build, as in 2.16.0+cu132.
    versions = {"python": platform.python_version(), "rlnlp": __version__, "torch": str(torch.__version__)}
    versions |= {name: version(name) for name in ("pytorch-lightning", "transformers", "numpy")}
    return {"versions": versions, "commit": commit()}


def hardware(device: "torch.device") -> dict[str, Any]:
    gpu = {"gpu": torch.cuda.get_device_name(device)} if device.type == "cuda" else {}
    cpu = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    return {"cpu": cpu, "threads": torch.get_num_threads()} | gpu


def commit() -> str:
    """Where no commit is known, as after `pip install .`, the version with a hash of the source stands in."""
    return _checkout_commit() or _installed_commit() or f"{__version__}+source.{code_digest('rlnlp')[:12]}"


def _installed_commit() -> str | None:
    """pip records it for a package that it installs from a repository's address."""
    for distribution in distributions(name="rlnlp", path=[str(Path(__file__).parents[3])]):
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id", "")[:12]
    return None


def _checkout_commit() -> str | None:
    """The checkout that this package runs from, if it does. A wheel may well sit inside somebody else's."""
    root = Path(__file__).parents[4]
    if not (root / ".git").exists():
        return None
    try:
        command = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
        return subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
