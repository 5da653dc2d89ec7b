"""Downloads that are checked against a known hash before anything can read them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from rlnlp.data.cache import Cache, publish
from rlnlp.data.files.records import fingerprint
from rlnlp.errors import UserError
from rlnlp.runs.plan import Download


@dataclass(frozen=True)
class Source:
    """One place to get a file. Mirrors may pack the same data differently, so each has its own hash."""

    url: str
    sha256: str


def fetch(wanted: Download, cache: Cache) -> Path:
    return download(wanted.file, [Source(mirror.url, mirror.sha256) for mirror in wanted.mirrors], cache)


def download(name: str, sources: Sequence[Source], cache: Cache) -> Path:
    """Return the file `name` from the cache. If it is not there, download it from the first source that works."""
    target = cache.path / "downloads" / name
    # Unlike Path.exists, this does not raise where the cache may not be entered; `writing` explains that case.
    if not os.path.exists(target):  # noqa: PTH110
        with cache.writing(target) as scratch:
            if not target.exists():
                _fetch_first(sources, scratch, target)
            # The user may have put a copy there during a long download.
            if not target.exists():
                publish(scratch, target)
                return target
    _check_existing(target, sources)
    return target


def _check_existing(target: Path, sources: Sequence[Source]) -> None:
    found = fingerprint(target)
    if all(found != source.sha256 for source in sources):
        expected = "".join(f"\n  {source.sha256} ({source.url})" for source in sources)
        raise UserError(
            f"{target} is not the expected file. Its sha256 is {found}, and should be one of:{expected}\n"
            "It was left as it is. Replace it, or move it away to have it downloaded."
        )


def _fetch_first(sources: Sequence[Source], scratch: Path, target: Path) -> None:
    failures = ""
    for source in sources:
        failure = _fetch(source, scratch, target.name)
        if failure is None:
            return
        failures += f"\n  {source.url}: {failure}"
    raise UserError(
        f"Could not download {target.name}.{failures}\n"
        f"Get the file another way, save it as {target.absolute()}, and run the command again."
    )


def _fetch(source: Source, scratch: Path, label: str) -> str | None:
    """Download to `scratch`, and say what went wrong if anything did."""
    import pooch

    try:
        # pooch fills in the total, but ignores a bar whose total is still zero.
        with tqdm(desc=f"Downloading {label}", total=1, unit="B", unit_scale=True, leave=False) as bar:
            pooch.HTTPDownloader(progressbar=bar, chunk_size=2**16)(source.url, str(scratch), None)
    except OSError as error:
        # The errors of requests are OSErrors without a number; those with one come from the disk.
        if error.errno is not None:
            raise
        return _root_cause(error)
    found = pooch.file_hash(str(scratch))
    if found != source.sha256:
        return (
            f"it sent {scratch.stat().st_size:,} bytes with sha256 {found} instead of {source.sha256}, "
            "perhaps a warning page or a changed file"
        )
    return None


def _root_cause(error: BaseException) -> str:
    """The innermost error, such as "Connection refused", without the layers that HTTP libraries wrap it in."""
    while cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error = cause
    return f"{type(error).__name__}: {error}"
