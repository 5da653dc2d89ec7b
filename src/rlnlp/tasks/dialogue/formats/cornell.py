"""Cornell Movie-Dialogs in its original layout: two Latin-1 files, side by side or in a zip."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath

from rlnlp.data.files.records import unpacked_limit
from rlnlp.errors import UserError
from rlnlp.tasks.dialogue.data.cleaning import tidy, without_tags
from rlnlp.tasks.dialogue.data.conversations import MAX_TURN_CHARACTERS, Conversation, turn_too_long

FILE_NAMES = ("movie_lines.txt", "movie_conversations.txt")
SEPARATOR = "+++$+++"
MAX_FILE_BYTES = 2**30

# This matches UTF-8 text with non-ASCII characters, which would silently be misread as Latin-1.
_UTF8_ONLY = re.compile(rb"(?:\xef\xbb\xbf)?+[\x00-\x7f]*+(?:[\xc2-\xf4][\x80-\xbf]{1,3}[\x00-\x7f]*+)++")
_LINE_ID = re.compile(r"[^\s\[\],'\"]+")


def cornell_files(path: Path) -> list[Path]:
    """Return the files to read if `path` is the zip, the folder of the two files or one of them, and otherwise none."""
    if path.name.lower() in FILE_NAMES and path.is_file():
        path = path.parent
    if not path.is_dir():
        return [path] if path.suffix.lower() == ".zip" and _is_release(path) else []
    found = {file.name.lower(): file for file in path.glob("*") if file.name.lower() in FILE_NAMES}
    if len(found) == 1:
        raise UserError(f"{path} must hold both {' and '.join(FILE_NAMES)}, but has only {next(iter(found))}.")
    return [found[name] for name in FILE_NAMES if name in found]


def read_cornell(files: list[Path]) -> list[Conversation]:
    (lines_name, lines), (index_name, index) = _unzip(files[0]) if len(files) == 1 else map(_load, files)
    texts: dict[str, str] = {}
    for place, (line_id, _, _, _, text) in _rows(lines, lines_name, 5):
        if line_id in texts:
            raise UserError(f"{place}: the id {line_id!r:.40} was already used.")
        if len(text) > MAX_TURN_CHARACTERS:
            raise turn_too_long(place, text)
        texts[line_id] = tidy(without_tags(text))
    conversations: list[Conversation] = []
    for place, (_, _, film, listed) in _rows(index, index_name, 4):
        try:
            turns = [texts[line_id] for line_id in _LINE_ID.findall(listed)]
        except KeyError as error:
            raise UserError(f"{place}: {error!s:.40} is not in {lines_name}.") from None
        conversations.append(Conversation(str(len(conversations) + 1), film, turns, film))
    return conversations


def _is_release(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return len(_members(archive)) == len(FILE_NAMES)
    except (OSError, zipfile.BadZipFile):
        return False  # reading it as any other file explains the failure


def _members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    found = {PurePath(member.filename).name.lower(): member for member in archive.infolist()}
    return [found[name] for name in FILE_NAMES if name in found]


def _unzip(path: Path) -> Iterator[tuple[str, bytes]]:
    try:
        with zipfile.ZipFile(path) as archive:
            for member in _members(archive):
                name = f"{member.filename} in {path}"
                _check_size(name, member.file_size, min(MAX_FILE_BYTES, unpacked_limit(path)))
                with archive.open(member) as file:
                    yield name, file.read(member.file_size)
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{path} cannot be read: {error}.") from error


def _load(path: Path) -> tuple[str, bytes]:
    try:
        _check_size(str(path), path.stat().st_size, MAX_FILE_BYTES)
        return str(path), path.read_bytes()
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error


def _check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise UserError(f"{name} holds {size:,} bytes, over its limit of {limit:,}.")


def _rows(content: bytes, name: str, width: int) -> Iterator[tuple[str, list[str]]]:
    if _UTF8_ONLY.fullmatch(content):
        raise UserError(f"{name} was saved again as UTF-8, but this layout is Latin-1. Use the original file.")
    # The Windows superset of Latin-1, in which the corpus's byte 0x97 is a dash.
    text = io.TextIOWrapper(io.BytesIO(content.removeprefix(b"\xef\xbb\xbf")), encoding="cp1252", errors="replace")
    for number, line in enumerate(text, start=1):
        if not line.strip():
            continue
        fields = [field.strip() for field in line.split(SEPARATOR, width - 1)]
        if len(fields) < width:
            raise UserError(f"{name}, line {number}: expected {width} fields separated by {SEPARATOR}.")
        yield f"{name}, line {number}", fields
