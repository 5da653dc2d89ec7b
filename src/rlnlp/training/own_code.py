"""A task, baseline or reward from outside the package: an entry point's name, `FILE.py:NAME` or `MODULE:NAME`."""

import runpy
import sys
import traceback
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from rlnlp.errors import UserError
from rlnlp.runs import trust


@cache
def installed(kind: str) -> dict[str, str]:
    """The entry points of `rlnlp.tasks`, `rlnlp.baselines` or `rlnlp.rewards`. None of them is imported."""
    return {point.name: f"{point.module}:{point.attr}" for point in entry_points(group=f"rlnlp.{kind}s")}


def is_own(kind: str, name: str) -> bool:
    return ":" in name or name in installed(kind)


def admit(kind: str, name: str) -> None:
    if name not in installed(kind):
        trust.admit(name)


def load(kind: str, name: str) -> Any:
    admit(kind, name)
    source, _, attribute = name.rpartition(":")
    try:
        if name in installed(kind):
            return resolve_name(installed(kind)[name])
        if not source.endswith(".py"):
            _search_also(Path.cwd())
            return resolve_name(name)
        path = Path(source).expanduser().resolve(strict=True)
        _search_also(path.parent)
        # A reward's file runs afresh, so that one job of a sweep leaves no state for the next.
        return runpy.run_path(str(path))[attribute] if kind == "reward" else getattr(_import_file(path), attribute)
    except Exception as error:  # importing runs the user's code
        raise UserError(
            f"Could not load the {kind} {name}: {describe_error(error)}. Name it as FILE.py:NAME or MODULE:NAME."
        ) from error


def source_file(kind: str, name: str) -> Path:
    """The file of something that has been loaded."""
    name = installed(kind).get(name, name)
    source = name.rpartition(":" if ":" in name else ".")[0]
    return Path(source if source.endswith(".py") else resolve_name(source).__file__).expanduser()


def describe_error(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    is_users = not frame.filename.startswith(("<", __file__))
    return f"{type(error).__name__}: {error}" + (f" ({frame.filename}, line {frame.lineno})" if is_users else "")


def _import_file(path: Path) -> Any:
    """As an ordinary module, so that the processes of a distributed run find its classes too."""
    module = import_module(path.stem)
    if Path(getattr(module, "__file__", None) or "").resolve() != path:
        raise ImportError(f"another module is already called {path.stem}, so rename the file")
    return module


def _search_also(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
