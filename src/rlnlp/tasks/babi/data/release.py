"""Find and read the tasks' files in a copy of the bAbI release: a tar archive, or the folder that it unpacks to."""

import re
from pathlib import Path, PurePath
from typing import NamedTuple

from rlnlp.data.files.archives import tar_members
from rlnlp.data.files.records import read_lines, stream_lines
from rlnlp.errors import UserError
from rlnlp.tasks.babi.data.reader import Question, parse_stories
from rlnlp.tasks.babi.spec import BabiData

_FOLDERS = {"1k": "en", "10k": "en-10k"}
_FILE_NAME = re.compile(r"(qa[0-9]+)_.+_(train|test)\.txt")


class Part(NamedTuple):
    """One file of the release: a task, such as qa7, and a split."""

    task: str
    split: str


def parts(data: BabiData) -> list[Part]:
    return [Part(f"qa{number}", split) for number in data.tasks for split in ("train", "test")]


def find_files(folder: Path, data: BabiData) -> dict[Part, Path]:
    """Find each part's file. `folder` may be the release's own folder, the one above it, or the variant's."""
    candidates = [path for pattern in ("*/*/qa*", "*/qa*", "qa*") for path in sorted(folder.absolute().glob(pattern))]
    found = {part: path for path in candidates if (part := _part(path, data))}
    _check_complete(set(found), folder, data)
    return {part: found[part] for part in parts(data)}


def read_release(path: Path, data: BabiData) -> dict[Part, list[Question]]:
    if not path.is_dir():
        return _read_archive(path, data)
    files = find_files(path, data)
    return {part: parse_stories(read_lines(file), str(file), True, part.task) for part, file in files.items()}


def _read_archive(path: Path, data: BabiData) -> dict[Part, list[Question]]:
    found: dict[Part, list[Question]] = {}
    advice = (
        "data.path takes the bAbI archive or its unpacked folder; for a single file, use data=files data.train=FILE."
    )
    with tar_members(path, advice) as members:
        for name, place, file in members:
            if (part := _part(name, data)) and part in parts(data):
                found[part] = parse_stories(stream_lines(file, place), place, True, part.task)
    _check_complete(set(found), path, data)
    return {part: found[part] for part in parts(data)}


def _part(path: PurePath, data: BabiData) -> Part | None:
    match = _FILE_NAME.fullmatch(path.name)
    return Part(*match.groups()) if match and path.parent.name == _FOLDERS[data.variant] else None


def _check_complete(found: set[Part], path: Path, data: BabiData) -> None:
    missing = [f"{_FOLDERS[data.variant]}/{part.task}_*_{part.split}.txt" for part in parts(data) if part not in found]
    if missing:
        more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        raise UserError(
            f"{path} lacks {missing[0]}{more}. Give a complete copy as data.path, "
            "or choose other data.tasks or another data.variant."
        )
