"""The writing systems that span QA distinguishes, and how each is tokenised and scored."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from rlnlp.metrics import squad
from rlnlp.metrics.squad import HANGUL, UNSPACED_SCRIPTS

type Measure = Callable[[str, Iterable[str]], float]

CHUNK = re.compile(r"\S+")
_UNSPACED_CHARACTER = re.compile(f"[{UNSPACED_SCRIPTS}]")
_SPACED_WORD = re.compile(rf"[^\W_{UNSPACED_SCRIPTS}]+")
_HANGUL_CHARACTER = re.compile(f"[{HANGUL}]")
_NON_KOREAN_WORD = re.compile(rf"[^\W_{UNSPACED_SCRIPTS}{HANGUL}]+")
# `re` does not count combining marks as letters, so it would cut a word at each accent or Hindi vowel sign.
_COMBINING = "".join(mark for mark in map(chr, range(0x10000)) if unicodedata.category(mark).startswith("M"))
_LATIN = "A-Za-z\u00c0-\u024f\u1e00-\u1eff"
_LATIN_LETTER = re.compile(f"[{_LATIN}]")
_OTHER_LETTER = re.compile(rf"[^\W\d_{_LATIN}]")


@dataclass(frozen=True, eq=False)
class Script:
    """How the contexts in one writing system are tokenised and scored."""

    token: re.Pattern[str]  # a token of a word reader
    word: re.Pattern[str]  # what `max_training_words` counts
    scored_words: Callable[[str], list[str]]
    f1: Measure
    exact_match: Measure
    standing_alone: re.Pattern[str] | None = None  # characters that are never scored as one word with a neighbour


SPACED = Script(
    token=re.compile(rf"[^\W_]+(?:[{_COMBINING}]+[^\W_]*)*|\S"),
    word=CHUNK,
    scored_words=squad.normalized_words,
    f1=squad.squad_f1,
    exact_match=squad.squad_exact_match,
)
_UNSPACED_TOKEN = re.compile(rf"{_SPACED_WORD.pattern}|\S")
UNSPACED = Script(
    token=_UNSPACED_TOKEN,
    word=_UNSPACED_TOKEN,
    scored_words=squad.mixed_words,
    f1=squad.character_f1,
    exact_match=squad.character_exact_match,
    standing_alone=re.compile(rf"(?:(?=[^\W\d])[{UNSPACED_SCRIPTS}])+"),
)
# A particle is written as part of the word before it, and most answers stop short of it.
KOREAN = Script(
    token=re.compile(rf"{_NON_KOREAN_WORD.pattern}|\S"),
    word=CHUNK,
    scored_words=squad.korquad_characters,
    f1=squad.korquad_f1,
    exact_match=squad.korquad_exact_match,
    standing_alone=CHUNK,
)


def script_of(text: str) -> Script:
    """Choose the script whose characters outnumber the text's other words, so that a quoted name does not decide it."""
    if text.isascii():
        return SPACED
    for script, character, other_word in (
        (UNSPACED, _UNSPACED_CHARACTER, _SPACED_WORD),
        (KOREAN, _HANGUL_CHARACTER, _NON_KOREAN_WORD),
    ):
        if (characters := len(character.findall(text))) and characters > len(other_word.findall(text)):
            return script
    return SPACED


def is_non_latin(text: str) -> bool:
    """Whether it is unspaced, or most of its letters are of another alphabet."""
    others = 0 if text.isascii() else len(_OTHER_LETTER.findall(text))
    return others > 0 and (others > len(_LATIN_LETTER.findall(text)) or script_of(text) is UNSPACED)
