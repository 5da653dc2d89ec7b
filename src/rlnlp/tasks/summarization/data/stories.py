"""The `.story` format: an article, then each sentence of its summary below a line that says @highlight."""

import io
from codecs import BOM_UTF8
from collections.abc import Container, Iterable, Iterator
from pathlib import Path, PurePath
from typing import IO

from rlnlp.data.files.archives import tar_members
from rlnlp.data.files.records import Record, stream_lines
from rlnlp.errors import UserError

MAX_STORY_SIZE = 16 * 2**20
HIGHLIGHT = "@highlight"


def story_record(lines: Iterable[tuple[int, str]], place: str, identifier: str) -> Record:
    """Plain text is a story without highlights."""
    article: list[str] = []
    highlights: list[str] = []
    part, size = article, 0
    for _, line in lines:
        if (size := size + len(line) + 1) > MAX_STORY_SIZE:
            raise _too_long(place)
        if line.strip().lower() == HIGHLIGHT:
            part = highlights
        else:
            part.append(line)
    return Record(place, {"id": identifier, "article": "\n".join(article), "highlights": "\n".join(highlights)})


def story_files(folder: Path) -> list[Path]:
    """The stories directly inside a folder, by name."""
    try:
        files = sorted(path for path in folder.iterdir() if _is_story(path))
    except OSError as error:
        raise UserError(f"{folder} cannot be read: {error.strerror}.") from error
    if not files:
        raise UserError(f"{folder} holds no .story files. Name the folder that holds them, or one data file.")
    return files


def folder_records(folder: Path) -> Iterator[Record]:
    for path in story_files(folder):
        try:
            with path.open("rb") as file:
                yield _stored_story(file, str(path), path.stem)
        except OSError as error:
            raise UserError(f"{path} cannot be read: {error.strerror}.") from error


def archive_records(path: Path, wanted: Container[str]) -> Iterator[Record]:
    with tar_members(path) as members:
        for member in members:
            if _is_story(member.path) and member.path.stem in wanted:
                yield _stored_story(member.file, member.place, member.path.stem)


def _is_story(path: PurePath) -> bool:
    # macOS adds hidden companions with the same extension.
    return path.suffix.lower() == ".story" and not path.name.startswith(".")


def _stored_story(file: IO[bytes], place: str, identifier: str) -> Record:
    content = file.read(MAX_STORY_SIZE + 1)
    if len(content) > MAX_STORY_SIZE:
        raise _too_long(place)
    # One empty file among many is an empty article, not a reason to refuse them all.
    lines = stream_lines(io.BytesIO(content), place) if content.removeprefix(BOM_UTF8).strip() else ()
    return story_record(lines, place, identifier)


def _too_long(place: str) -> UserError:
    return UserError(f"{place} is larger than the limit of {MAX_STORY_SIZE // 2**20} MiB for one story.")
