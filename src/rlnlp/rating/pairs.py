"""Draws the pairs for a sheet, and hides which run is which."""

import hashlib
import json
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from rlnlp.rating.conversations import Match
from rlnlp.rating.layout import SIDES, Side, pair_id


class Pair(NamedTuple):
    """One row of a sheet. Raters see only `id` and the turns of the two sides."""

    id: str
    side_a: list[str]
    side_b: list[str]
    example: str
    first_run_side: Side


def draw_pairs(matches: Sequence[Match], count: int, seed: int) -> list[Pair]:
    """Draw up to `count` matches in random order, with each run on side A in half of them."""
    drawn = Random(seed).sample(matches, min(count, len(matches)))
    # With the seed alone, every sheet would have the same sides, and one key would unblind them all.
    digest = hashlib.sha256(json.dumps([seed, drawn]).encode()).hexdigest()
    sides = _balanced_sides(len(drawn), Random(digest))
    pairs = []
    for number, (match, side) in enumerate(zip(drawn, sides, strict=True), start=1):
        length = min(len(match.first), len(match.second))  # or the number of turns could give a run away
        first, second = match.first[:length], match.second[:length]
        side_a, side_b = (first, second) if side == "A" else (second, first)
        pairs.append(Pair(pair_id(digest, number), side_a, side_b, match.example, side))
    return pairs


def _balanced_sides(count: int, random: Random) -> list[Side]:
    sides = list(SIDES) * (count // 2)
    if count % 2:
        sides.append(random.choice(SIDES))
    random.shuffle(sides)
    return sides
