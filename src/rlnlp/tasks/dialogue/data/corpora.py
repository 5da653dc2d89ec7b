"""Finds the files of dialogue data, and reads each split's exchanges from them."""

from pathlib import Path

from rlnlp.data.cache import Cache
from rlnlp.data.downloads import fetch
from rlnlp.data.files.archives import tar_members
from rlnlp.data.files.records import Reading, json_records, stream_lines
from rlnlp.data.files.streams import counted, gather
from rlnlp.errors import UserError
from rlnlp.runs.plan import SPLITS, FileData
from rlnlp.tasks.dialogue.data.continuations import join_rows
from rlnlp.tasks.dialogue.data.conversations import Conversation
from rlnlp.tasks.dialogue.data.holding_out import hold_out, without_copies
from rlnlp.tasks.dialogue.data.opus import download_lines
from rlnlp.tasks.dialogue.data.reader import Exchange, with_replies
from rlnlp.tasks.dialogue.data.settings import ConversationFiles, DailyDialog, Films, OpenSubtitles
from rlnlp.tasks.dialogue.data.stable_split import hold_out_stably
from rlnlp.tasks.dialogue.formats.detection import files_behind, read_conversations
from rlnlp.tasks.dialogue.formats.records import record_conversations

_PARLAI_FILES = {"train.json": "train", "valid.json": "validation", "test.json": "test"}

type Splits = dict[str, Reading[Conversation]]


def locate(data: FileData, cache: Cache) -> dict[str, Path]:
    """Every file that the data comes from. A folder is listed file by file, so that each can be fingerprinted."""
    paths: dict[str, Path] = {}
    for split, path in data.local_paths().items():
        files = files_behind(path)
        paths |= {split: path} if files == [path] else {f"{split}/{file.name}": file for file in files}
    if data.train:
        return paths
    if isinstance(data, OpenSubtitles):
        return paths | {"train": download_lines(data.url, data.max_lines, cache)}
    if not (archive := data.downloads.get("archive")):
        raise UserError(f"data={data.name} needs data.train=FILE.")
    return paths | {"train": fetch(archive, cache)}


def read_splits(data: ConversationFiles, paths: dict[str, Path], context: int = 2) -> dict[str, Reading[Exchange]]:
    """Read the exchanges of each split. A split that has no file is held out of the training data."""
    named = data.local_paths() | {split: paths[split] for split in SPLITS if split in paths}
    splits = _read_files(data, named)
    if data.stable_split:
        splits = {split: join_rows(reading) for split, reading in splits.items()}
    given = [split for split in splits if split != "train"]
    _drop_copies(splits, given)
    shares = {"validation": data.validation_share, "test": data.test_share if isinstance(data, Films) else 0}
    if missing := {split: share for split, share in shares.items() if share and split not in splits}:
        splits |= (hold_out_stably if data.stable_split else hold_out)(splits["train"], missing, str(named["train"]))
        if not isinstance(data, Films):  # two films may well share a "Hello." "Hi."
            _drop_copies(splits, list(missing))
    return {
        split: with_replies(splits[split], str(named.get(split, named["train"])), context)
        for split in SPLITS
        if split in splits
    }


def _read_files(data: ConversationFiles, named: dict[str, Path]) -> Splits:
    max_lines = data.max_lines if isinstance(data, OpenSubtitles) else None
    subtitles = isinstance(data, OpenSubtitles) if data.subtitles is None else data.subtitles
    splits: Splits = {}
    if isinstance(data, DailyDialog) and named["train"].name.lower().endswith((".tar.gz", ".tgz", ".tar")):
        splits = _read_parlai_archive(named["train"])
        named = {split: path for split, path in named.items() if split != "train"}
    return splits | {
        split: gather(read_conversations(path, True, subtitles, max_lines)) for split, path in named.items()
    }


def _drop_copies(splits: Splits, held_out: list[str]) -> None:
    train, notes = splits["train"]
    if not held_out or not train:
        return
    kept = without_copies(train, (conversation for split in held_out for conversation in splits[split].examples))
    where = " or ".join(held_out)
    if not kept:  # the check for overlap between splits reports this case
        return
    dropped = counted(
        len(train) - len(kept),
        f"conversation was dropped, as it is also in the {where} data",
        f"conversations were dropped, as they are also in the {where} data",
    )
    splits["train"] = Reading(kept, notes + dropped)


def _read_parlai_archive(path: Path) -> Splits:
    splits: Splits = {}
    with tar_members(path) as members:
        for name, place, file in members:
            if split := _PARLAI_FILES.get(name.name):
                rows = json_records(stream_lines(file, place), place)
                splits[split] = gather(record_conversations(rows))
    if missing := [name for name, split in _PARLAI_FILES.items() if split not in splits]:
        raise UserError(f"{path} lacks {' and '.join(missing)}, so it is not ParlAI's copy of DailyDialog.")
    return {split: splits[split] for split in SPLITS}
