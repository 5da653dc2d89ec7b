"""The way from the settings of dialogue data to each split's exchanges."""

import json
import lzma
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath

from rlnlp.data.cache import Cache
from rlnlp.data.downloads import Source, download
from rlnlp.data.files import Reading, Record, as_record, stream_lines, unpacked_limit
from rlnlp.data.streams import gather
from rlnlp.errors import UserError
from rlnlp.runs.plan import SPLITS, FileData
from rlnlp.tasks.dialogue.conversations import Conversation, counted
from rlnlp.tasks.dialogue.data_settings import DailyDialog, Films, OpenSubtitles
from rlnlp.tasks.dialogue.formats import files_behind, read_conversations
from rlnlp.tasks.dialogue.holding_out import hold_out, without_copies
from rlnlp.tasks.dialogue.opus import download_lines
from rlnlp.tasks.dialogue.reader import Exchange, with_replies
from rlnlp.tasks.dialogue.records import record_conversations

_PARLAI_FILES = {"train.json": "train", "valid.json": "validation", "test.json": "test"}

Splits = dict[str, Reading[Conversation]]


def locate(data: FileData, cache: Cache) -> dict[str, Path]:
    """Every file that the data comes from. A folder is listed file by file, so that each can be fingerprinted."""
    paths: dict[str, Path] = {}
    for split, path in _local_paths(data).items():
        files = files_behind(path)
        paths |= {split: path} if files == [path] else {f"{split}/{file.name}": file for file in files}
    if data.train:
        return paths
    if isinstance(data, OpenSubtitles):
        return paths | {"train": download_lines(data.url, data.max_lines, cache)}
    if not (archive := data.downloads.get("archive")):
        raise UserError(f"data={data.name} needs data.train=FILE.")
    sources = [Source(mirror.url, mirror.sha256) for mirror in archive.mirrors]
    return paths | {"train": download(archive.file, sources, cache)}


def read_splits(data: FileData, paths: dict[str, Path]) -> dict[str, Reading[Exchange]]:
    """The exchanges in the files that `locate` found, by split. Those that no file gives are held out of training."""
    named = _local_paths(data) | {split: paths[split] for split in SPLITS if split in paths}
    splits = _read_files(data, named)
    given = [split for split in splits if split != "train"]
    _drop_copies(splits, given)
    shares = {"validation": data.validation_share, "test": data.test_share if isinstance(data, Films) else 0}
    if missing := {split: share for split, share in shares.items() if share and split not in splits}:
        splits |= hold_out(splits["train"], missing, str(named["train"]))
        if not isinstance(data, Films):  # two films may well share a "Hello." "Hi."
            _drop_copies(splits, list(missing))
    return {
        split: with_replies(splits[split], str(named.get(split, named["train"]))) for split in SPLITS if split in splits
    }


def _local_paths(data: FileData) -> dict[str, Path]:
    return {split: Path(local).expanduser() for split in SPLITS if (local := getattr(data, split))}


def _read_files(data: FileData, named: dict[str, Path]) -> Splits:
    max_lines = data.max_lines if isinstance(data, OpenSubtitles) else None
    splits: Splits = {}
    if isinstance(data, DailyDialog) and named["train"].name.lower().endswith((".tar.gz", ".tgz", ".tar")):
        splits = _read_parlai_archive(named["train"])
        named = {split: path for split, path in named.items() if split != "train"}
    return splits | {split: gather(read_conversations(path, True, max_lines)) for split, path in named.items()}


def _drop_copies(splits: Splits, held_out: list[str]) -> None:
    train, notes = splits["train"]
    if not held_out or not train:
        return
    kept = without_copies(train, (conversation for split in held_out for conversation in splits[split].examples))
    where = " or ".join(held_out)
    if not kept:
        raise UserError(f"Every conversation in data.train is also in the {where} data, so scores would mean nothing.")
    dropped = counted(
        len(train) - len(kept),
        f"conversation was dropped, as it is also in the {where} data",
        f"conversations were dropped, as they are also in the {where} data",
    )
    splits["train"] = Reading(kept, notes + dropped)


def _read_parlai_archive(path: Path) -> Splits:
    splits: Splits = {}
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                split = _PARLAI_FILES.get(PurePath(member.name).name)
                if split and member.isfile() and (file := archive.extractfile(member)):
                    name = f"{member.name} in {path}"
                    rows = _json_rows(stream_lines(file, name, unpacked_limit(path)), name)
                    splits[split] = gather(record_conversations(rows))
    except (tarfile.TarError, OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise UserError(f"{path} is not a tar archive, or is damaged.") from error
    if missing := [name for name, split in _PARLAI_FILES.items() if split not in splits]:
        raise UserError(f"{path} lacks {' and '.join(missing)}, so it is not ParlAI's copy of DailyDialog.")
    return {split: splits[split] for split in SPLITS}


def _json_rows(lines: Iterator[tuple[int, str]], name: str) -> Iterator[Record]:
    for number, line in lines:
        if line.strip():
            try:
                yield as_record(f"{name}, line {number}", json.loads(line))
            except (ValueError, RecursionError):
                raise UserError(f"{name}, line {number}: not valid JSON.") from None
