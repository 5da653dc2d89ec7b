"""What a reader must know beside a run's scores, in the same words in the terminal and in the report."""

from collections.abc import Mapping
from typing import Any

_SOURCES = {"train": "were trained on", "validation": "are also in the validation split"}


def caveats(result: Mapping[str, Any]) -> list[str]:
    scored = [split for split in ("validation", "test") if split in (result.get("examples") or {})]
    found = [caveat for split in scored for caveat in data_caveats(result, split)]
    if scored and result.get("picked_on") == scored[-1]:
        found.append(picked_on_caveat(scored[-1]))
    return found + cut_caveats(result, "train") + training_caveats(result)


def data_caveats(result: Mapping[str, Any], split: str) -> list[str]:
    overlap = (result.get("overlap") or {}).get(split) or {}
    found = [f"the inputs of {_share(result, split, count)} {_SOURCES[source]}" for source, count in overlap.items()]
    return found + cut_caveats(result, split)


def cut_caveats(result: Mapping[str, Any], split: str) -> list[str]:
    count = (result.get("cut") or {}).get(split)
    return [f"{_share(result, split, count)} were cut to fit the model"] if count else []


def picked_on_caveat(split: str) -> str:
    return f"the {split} split picked the weights, which flatters its score"


def training_caveats(result: Mapping[str, Any]) -> list[str]:
    found = list(result.get("starting_notes") or [])
    if constant := result.get("constant_action"):
        found.append(
            f"the model gives one constant output, {constant['action']}, "
            f"for {constant['share']:.0%} of the validation examples"
        )
    return found


def _share(result: Mapping[str, Any], split: str, count: int) -> str:
    total = result["examples"][split]
    return f"{count:,} of {total:,} {'training' if split == 'train' else split} examples ({count / total:.1%})"
