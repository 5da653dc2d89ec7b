"""Finds the conversations that two finished dialogue runs had from the same openings."""

from pathlib import Path
from typing import NamedTuple

from rlnlp.data.files.fields import optional_name
from rlnlp.data.files.records import read_records
from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder

_SPLITS_BY_PREFERENCE = ("test", "validation")


class Match(NamedTuple):
    """The first and the second run's turns for one example. Both start with the same opening."""

    example: str
    first: list[str]
    second: list[str]


def common_conversations(first: Path, second: Path) -> tuple[str, list[Match]]:
    """Return the split that is compared, and its matches in an order that depends on neither run."""
    for run in (first, second):
        _check_is_finished_dialogue(run)
    if first.samefile(second):
        raise UserError(f"{first} is given twice. Name two different runs.")
    split = _common_split(first, second)
    of_first, of_second = _conversations(first, split), _conversations(second, split)
    common = sorted(of_first.keys() & of_second.keys())
    if not common:
        raise UserError(
            f"{first} and {second} have no opening in common in their {split} predictions. "
            "Both runs must have been scored on the same data."
        )
    return split, [
        Match(example, of_first[example, opening], of_second[example, opening]) for example, opening in common
    ]


def _check_is_finished_dialogue(run: Path) -> None:
    result = RunFolder.open(run).result()
    if result.get("status") != "finished":
        raise UserError(f"{run} has not finished: its status is {result.get('status')!r}. Rating needs finished runs.")
    if result.get("task") != "dialogue":
        raise UserError(f"{run} is a run of task={result.get('task')}. Only runs of task=dialogue can be rated.")


def _predictions(run: Path, split: str) -> Path:
    return run / f"predictions.{split}.jsonl"


def _common_split(first: Path, second: Path) -> str:
    for split in _SPLITS_BY_PREFERENCE:
        if _predictions(first, split).is_file() and _predictions(second, split).is_file():
            return split
    raise UserError(
        f"{first} and {second} have predictions for no split in common. "
        "Both need predictions.test.jsonl, or both predictions.validation.jsonl."
    )


def _conversations(run: Path, split: str) -> dict[tuple[str, str], list[str]]:
    """The run's conversations, by their example's id and their opening."""
    conversations = {}
    for record in read_records(_predictions(run, split)):
        turns = record.fields.get("conversation")
        if not isinstance(turns, list) or len(turns) < 2 or not all(isinstance(turn, str) for turn in turns):
            raise UserError(f"{record.place}: 'conversation' must be a list of an opening and at least one reply.")
        conversations[optional_name(record, "id"), turns[0]] = turns
    return conversations
