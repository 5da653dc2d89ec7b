"""What the writer and the reader of a rating sheet agree on."""

import re
from typing import Literal

type Side = Literal["A", "B"]

SIDES: tuple[Side, Side] = ("A", "B")
TIE = "tie"

PAIR_COLUMN = "Pair"
# The three questions of Li et al. 2016: each one's name in the scores, and its column in the sheet.
QUESTIONS = {
    "better reply": "Which reply is better in general? (A/B/tie)",
    "easier to answer": "Which reply is easier to answer? (A/B/tie)",
    "better conversation": "Which conversation is better? (A/B/tie)",
}

PAIR_ID = re.compile(r"pair-[0-9a-f]{8}-\d+", re.IGNORECASE)


def pair_id(digest: str, number: int) -> str:
    """The digest ties the id to one key. The word keeps a spreadsheet from taking it for a number or a date."""
    return f"pair-{digest[:8]}-{number:03}"
