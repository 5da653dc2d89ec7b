"""Loads code from outside the package, named by an entry point, `FILE.py:NAME`, `MODULE:NAME` or a dotted name."""

import inspect
import re
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from rlnlp.errors import UserError
from rlnlp.plugins import own_files
from rlnlp.runs import trust

_PLAIN_TYPES = (str, int, float, type(None))
# A reward's file runs afresh for each job, so that one job of a sweep leaves no state for the next.
_rewards_of_job: ContextVar[dict[Path, dict[str, Any]]] = ContextVar("rewards_of_job")


@cache
def installed(kind: str) -> dict[str, str]:
    """The entry points of a group such as `rlnlp.tasks` or `rlnlp.baselines`. None of them is imported."""
    return {point.name: f"{point.module}:{point.attr}" for point in entry_points(group=f"rlnlp.{kind}s")}


def is_own(kind: str, name: str) -> bool:
    return ":" in name or name in installed(kind)


def short_name(target: str) -> str:
    return re.split(r"[.:]", target)[-1]


def admit(kind: str, name: str) -> None:
    if name not in installed(kind):
        trust.admit(name)


@contextmanager
def one_job() -> Iterator[None]:
    """Inside this block a reward's file is run only once, so that editing it does not reach a job that has started."""
    token = _rewards_of_job.set({})
    try:
        yield
    finally:
        _rewards_of_job.reset(token)


def load(kind: str, name: str) -> Any:
    admit(kind, name)
    try:
        with own_files.watching():
            return _load(kind, name)
    except Exception as error:  # importing runs the user's code
        raise UserError(
            f"Could not load the {kind} {name}: {describe_error(error)}. Name it as FILE.py:NAME or MODULE:NAME."
        ) from error


def arguments_of(function: Any) -> dict[str, Any]:
    """Its named arguments with their defaults, which are `inspect.Parameter.empty` where there is none."""
    parameters = inspect.signature(function).parameters.values()
    return {each.name: each.default for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}


def accepts(function: Any, argument: str) -> bool:
    try:
        inspect.signature(function).bind_partial(**{argument: None})
    except TypeError:
        return False
    return True


def settings_of(function: Any) -> dict[str, Any]:
    """The arguments that can be settings, with their defaults. A config can hold no function or tensor."""
    plain = {name: default for name, default in arguments_of(function).items() if _is_plain(default)}
    return {name: list(default) if isinstance(default, tuple) else default for name, default in plain.items()}


def _is_plain(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(_is_plain, value.values()))
    return all(map(_is_plain, value)) if isinstance(value, list | tuple) else isinstance(value, _PLAIN_TYPES)


def files_of(kind: str, name: str) -> dict[Path, own_files.OwnFile]:
    load(kind, name)
    path = source_file(kind, name)
    return own_files.files_behind(path) if path.is_file() else {}  # a module that is built into Python has none


def source_file(kind: str, name: str) -> Path:
    """The file of something that has been loaded."""
    name = installed(kind).get(name, name)
    source = name.rpartition(":" if ":" in name else ".")[0]
    if source.endswith(".py"):
        return Path(source).expanduser()
    return Path(getattr(inspect.getmodule(resolve_name(source)), "__file__", None) or "")


def describe_error(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    is_users = not frame.filename.startswith(("<", __file__))
    return f"{type(error).__name__}: {error}" + (f" ({frame.filename}, line {frame.lineno})" if is_users else "")


def _load(kind: str, name: str) -> Any:
    is_installed, name = name in installed(kind), installed(kind).get(name, name)
    source, _, attribute = name.rpartition(":")
    if not source and "." not in name:
        raise ImportError("the name has no module or file")
    if not source.endswith(".py"):
        if not is_installed:  # in `resume`, the run folder chose this directory, and installed code needs no trust
            _search_also(Path.cwd())
        own_files.count_as_own(source or name)
        return resolve_name(name)
    path = Path(source).expanduser().resolve(strict=True)
    _search_also(path.parent)
    if kind != "reward":
        return getattr(_import_file(path), attribute)
    if path not in (rewards := _rewards_of_job.get({})):
        own_files.renew_reads(path)
        rewards[path] = runpy.run_path(str(path))
    return rewards[path][attribute]


def _import_file(path: Path) -> Any:
    """Import the file as an ordinary module, so that the processes of a distributed run find its classes too."""
    module = import_module(path.stem)
    if Path(getattr(module, "__file__", None) or "").resolve() != path:
        raise ImportError(f"another module is already called {path.stem}, so rename the file")
    return module


def _search_also(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
