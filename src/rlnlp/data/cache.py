"""A cache folder. Each entry is built once, however many jobs ask for it, and is never seen half-written."""

import errno
import functools
import hashlib
import importlib.util
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from rlnlp.errors import UserError

_DIGEST_LENGTH = 20
_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class Cache:
    """The folder that holds downloads, word vectors and encoded data."""

    path: Path

    def entry(self, kind: str, key: Mapping[str, Any], build: Callable[[Path], None]) -> Path:
        """Return the folder for `key`.

        If there is none, `build` fills an empty one, which is then renamed into place.
        """
        target = self.path / kind / digest(key)
        # Unlike Path.is_dir, this does not raise where the cache may not be entered; `writing` explains that case.
        if os.path.isdir(target):  # noqa: PTH112
            return target
        with self.writing(target) as scratch:
            if not target.is_dir():
                scratch.mkdir()
                build(scratch)
                _apply_umask(scratch)
                publish(scratch, target)
        return target

    @contextmanager
    def writing(self, target: Path) -> Iterator[Path]:
        """Take the lock on `target`, and yield an unused path beside it to work in."""
        scratch = target.with_name(f".{target.name}.partial")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            lock = FileLock(target.with_name(f".{target.name}.lock"))
            lock.acquire()
        except OSError as error:
            raise self._unwritable(error) from error
        try:
            _remove(scratch)  # left by a writer that was killed
            yield scratch
        except Exception as error:
            if _is_write_failure(error, scratch):
                raise self._unwritable(error) from error
            raise
        finally:
            try:
                _remove(scratch)
            finally:
                lock.release()

    def _unwritable(self, error: Exception) -> UserError:
        return UserError(
            f"Could not write to the cache at {self.path}: {error}. "
            "Choose a writable folder with free space, with cache_dir=FOLDER."
        )


def publish(scratch: Path, target: Path) -> None:
    """Rename a finished file or folder, once its contents would survive a power cut."""
    for path in [scratch, *scratch.rglob("*")]:
        if path.is_file():
            with path.open("r+b" if os.name == "nt" else "rb") as file:  # Windows syncs only what it may write
                os.fsync(file.fileno())
    scratch.rename(target)


def digest(key: Mapping[str, Any]) -> str:
    """A short hash of a JSON-able mapping, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(dict(key), sort_keys=True).encode()).hexdigest()[:_DIGEST_LENGTH]


@functools.cache
def code_digest(*packages: str) -> str:
    """Hash the Python sources of these packages or modules, so that editing them invalidates their cache entries."""
    return digest({package: _source_hashes(package) for package in packages})


def link_tree(source: Path, target: Path) -> None:
    """Copy a folder, by hard links where the file system allows. Never edit the copies in place."""
    try:
        shutil.copytree(source, target, copy_function=_link_or_copy, dirs_exist_ok=True)
        # copytree hands on the folders' modes, and the copy of a read-only cache should still be removable.
        for folder in [target, *filter(Path.is_dir, target.rglob("*"))]:
            folder.chmod(folder.stat().st_mode | 0o700)
    except OSError as error:
        raise UserError(f"Could not copy {source} to {target}: {error}") from error


def _link_or_copy(source: str, target: str) -> None:
    # Writing over an earlier link would change the file that it shares with the cache.
    Path(target).unlink(missing_ok=True)
    try:
        Path(target).hardlink_to(Path(source).resolve())
    except OSError:
        shutil.copyfile(source, target)


def _apply_umask(folder: Path) -> None:
    """safetensors writes files that only their owner can read, which would defeat a cache that a lab shares."""
    mode = folder.stat().st_mode & 0o666
    for path in filter(Path.is_file, folder.rglob("*")):
        if path.stat().st_mode & 0o077 == 0 and path.stat().st_nlink == 1:
            with suppress(OSError):  # some network file systems have no modes
                path.chmod(mode)


def _source_hashes(package: str) -> dict[str, str]:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"No source for {package}")
    origin = Path(spec.origin)
    paths = origin.parent.rglob("*.py") if spec.submodule_search_locations else [origin]
    return {path.relative_to(origin.parent).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def _is_write_failure(error: Exception, scratch: Path) -> bool:
    """Whether the error came from writing to the cache, and not from the builder, such as on an unreadable input."""
    # safetensors raises its own exception type, which carries only the system's wording.
    if any(os.strerror(code) in str(error) for code in _OUT_OF_ROOM):
        return True
    if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS):
        return str(error.filename).startswith(str(scratch))
    # numpy and torch report a full disk as no more than a short write.
    return isinstance(error, OSError | RuntimeError) and shutil.disk_usage(scratch.parent).free < 2**20


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    elif path.exists():
        path.unlink()
