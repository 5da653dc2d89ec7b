"""Reads tar archives without unpacking them to disk, so a member's name can never cause a file to be written."""

import lzma
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO, NamedTuple

from rlnlp.data.files.records import too_large, unpacked_limit
from rlnlp.errors import UserError


class Member(NamedTuple):
    """One file inside an archive."""

    path: PurePath
    place: str  # for messages
    file: IO[bytes]


@contextmanager
def tar_members(path: Path, advice: str = "") -> Iterator[Iterator[Member]]:
    """Yield the archive's regular files in order. Damage that shows only while they are read is explained too."""
    try:
        with tarfile.open(path) as archive:
            yield _members(archive, path)
    except (tarfile.TarError, OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise UserError(f"{path} is not a tar archive, or is damaged. {advice}".strip()) from error


def _members(archive: tarfile.TarFile, path: Path) -> Iterator[Member]:
    limit = unpacked_limit(path)
    for member in archive:
        # Skipping a member unpacks it too, so the limit is for the whole archive.
        if member.offset_data + member.size > limit:
            raise too_large(str(path), limit)
        if member.isfile() and (file := archive.extractfile(member)):
            yield Member(PurePath(member.name), f"{member.name} in {path}", file)
