"""The files behind the user's code: its own, the user's modules that it imports, and the files that it reads.

Imports are found in the source, so that a module counts even if it was imported earlier or is imported later.
Everything else is noticed as it is opened, through Python's audit events. Compiled libraries raise none, so a model's
weights are found by the config beside them, or by their name in the source.
"""

import ast
import hashlib
import os
import sys
import sysconfig
import time
import traceback
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec, source_from_cache
from pathlib import Path
from typing import Any, NamedTuple

# A result names these by their versions, even where they run from a checkout.
_LIBRARIES = ("rlnlp", "torch", "pytorch_lightning", "transformers", "numpy")
_SYSTEM_FOLDERS = ("/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share")
_WEIGHTS = (".safetensors", ".onnx", ".gguf", ".bin", ".h5", "tokenizer.json")
_CLOCK_TICK = 0.02  # seconds by which a file's time may trail the clock


class OwnFile(NamedTuple):
    """A file's content at the time that it was used."""

    sha256: str
    source: bytes | None  # only of Python files, as others may be large


@dataclass(eq=False)
class _Call:
    """One call into the user's code."""

    started: float = field(default_factory=time.time)
    written: set[Path] = field(default_factory=set)


_calls: list[_Call] = []  # for the whole process, since the user's code may hand its work to threads
_is_our_own_open = ContextVar("is_our_own_open", default=False)
_as_opened: dict[Path, OwnFile] = {}  # a module stays in memory as it was, whatever becomes of its file
_opened_by: defaultdict[Path, set[Path]] = defaultdict(set)
_written: set[Path] = set()
_installed: set[Path] = set()


@contextmanager
def watching() -> Iterator[None]:
    """Record the files that the user's code opens inside this block."""
    _listen()
    _calls.append(call := _Call())
    try:
        yield
    finally:
        _calls.remove(call)
        _written.difference_update([path for path in list(call.written) if not path.exists()])


def count_as_own(module: str) -> None:
    """The package that the user's code lives in is the user's, even if it is installed among the libraries."""
    if (package := module.partition(".")[0]) not in (*_LIBRARIES, *sys.stdlib_module_names):
        _installed.update(_locations(package))


def renew_reads(path: Path) -> None:
    """The file is about to be run afresh. Unless it was edited, the data that it read may still reach it by a cache."""
    read = _opened_by.pop(path, set())
    if _as_opened.get(path) == _read(path):
        _opened_by[path] = {file for file in read if file.suffix != ".py" and file.is_file()}
        _as_opened.update({file: _read(file) for file in _opened_by[path]})


def is_output(path: Path) -> bool:
    """Whether the user's code has written to the file, as to a log or a cache, which makes it no input."""
    return path in _written


def files_behind(entry: Path) -> dict[Path, OwnFile]:
    found: dict[Path, OwnFile] = {}
    waiting = [entry.resolve()]
    while waiting:
        path = waiting.pop()
        if path not in found and _is_own(path) and not is_output(path):
            found[path] = file = _as_opened.get(path) or _read(path)
            waiting += [*_imported_by(path, file.source), *_weights_named_by(path, file.source), *_opened_by[path]]
    return dict(sorted(found.items()))


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not (calls := _calls[:1]) or _is_our_own_open.get() or isinstance(arguments[0], int):
        return
    token = _is_our_own_open.set(True)
    with suppress(OSError, ValueError):  # the open itself reports whatever is wrong with the file
        _on_open(calls[0], os.fsdecode(arguments[0]), is_write=bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))
    _is_our_own_open.reset(token)


def _on_open(call: _Call, name: str, is_write: bool) -> None:
    path = Path(source_from_cache(name) if name.endswith(".pyc") else name).resolve()
    if not _is_own(path) or _is_reading_a_traceback():
        return
    if is_write or _was_made_during(call, path):
        _written.add(path)
        call.written.add(path)
    elif path.is_file():
        _as_opened[path] = _read(path)
        if reader := _running_file():
            weights = [file.resolve() for file in _weights_beside(path)]
            _as_opened.update({file: _read(file) for file in weights})
            _opened_by[reader].update([path, *weights])


def _is_reading_a_traceback() -> bool:
    """Importing torch reads the source of every frame on the stack, such as that of the script that began the run."""
    frames = traceback.walk_stack(sys._getframe())
    return any(frame.f_globals.get("__name__") == "linecache" for frame, _ in frames)


def _was_made_during(call: _Call, path: Path) -> bool:
    """Whether the file is new, like the scores that an outside program writes for a reward to read."""
    is_new_data = path.suffix != ".py" and path not in _as_opened
    return is_new_data and call.started - _CLOCK_TICK <= path.stat().st_mtime <= time.time()


def _weights_beside(path: Path) -> list[Path]:
    if not path.name.endswith(("config.json", "modules.json")):
        return []
    return [file for file in path.parent.iterdir() if file.name.endswith(_WEIGHTS) and file.is_file()]


def _weights_named_by(path: Path, source: bytes | None) -> Iterator[Path]:
    for name in _weights_names(source) if source else ():
        with suppress(OSError, RuntimeError, ValueError):  # text that can be no file's name
            places = (Path(name).expanduser(), path.parent / name)
            yield from [place.resolve() for place in places if place.is_file()][:1]


@cache
def _weights_names(source: bytes) -> list[str]:
    texts = (node.value for node in _nodes(source) if isinstance(node, ast.Constant))
    return [text for text in texts if isinstance(text, str) and text.endswith(_WEIGHTS)]


def _nodes(source: bytes) -> Iterator[ast.AST]:
    with suppress(SyntaxError, ValueError):  # it names nothing, since it cannot run
        yield from ast.walk(ast.parse(source))


def _running_file() -> Path | None:
    """The innermost of the user's files on the stack."""
    frame: Any = sys._getframe()
    while frame:
        if (path := Path(frame.f_code.co_filename).resolve()) in _as_opened:
            return path
        frame = frame.f_back
    return None


def _read(path: Path) -> OwnFile:
    if path.suffix == ".py":
        source = path.read_bytes()
        return OwnFile(hashlib.sha256(source).hexdigest(), source)
    status = path.stat()
    return OwnFile(_digest(path, status.st_mtime_ns, status.st_size), None)


@cache
def _digest(path: Path, _modified: int, _size: int) -> str:
    """The hash is cached, since a reward may open the same file at every step."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_own(path: Path) -> bool:
    if any(path.is_relative_to(place) for place in _installed):
        return True
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    # Libraries keep their settings, credentials and caches in the home folder's hidden ones.
    is_hidden = path.suffix != ".py" and str(path).startswith(os.path.expanduser(f"~{os.sep}."))  # noqa: PTH111
    return not (is_installed or is_hidden or str(path).startswith(_foreign_folders()))


@cache
def _foreign_folders() -> tuple[str, ...]:
    libraries = [place for name in _LIBRARIES for place in _locations(name)]
    folders: list[str | Path] = [sysconfig.get_path("stdlib"), *libraries, *_SYSTEM_FOLDERS]
    return tuple(f"{Path(folder).resolve()}{os.sep}" for folder in folders)


def _locations(name: str) -> list[Path]:
    """A top-level package's folders, or a module's file. Nothing is imported."""
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return []
    if spec and spec.submodule_search_locations:
        return [Path(folder).resolve() for folder in spec.submodule_search_locations]
    return [Path(spec.origin).resolve()] if spec and spec.origin and spec.has_location else []


def _imported_by(path: Path, source: bytes | None) -> Iterator[Path]:
    for level, name in _imports(source) if source else ():
        parts = [part for part in name.split(".") if part]
        roots = path.parents[level - 1 : level] if level else [place.parent for place in _locations(parts[0])]
        for root in roots:
            for depth in range(1, len(parts) + 1):
                module = root.joinpath(*parts[:depth])
                yield from filter(Path.is_file, (module.with_suffix(".py"), module / "__init__.py"))


@cache
def _imports(source: bytes) -> list[tuple[int, str]]:
    """Each import's number of leading dots and its dotted name. Of `from a import b`, either part may be a module."""
    names = []
    for node in _nodes(source):
        if isinstance(node, ast.Import):
            names += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [(node.level, f"{node.module or ''}.{alias.name}") for alias in node.names]
    return names
