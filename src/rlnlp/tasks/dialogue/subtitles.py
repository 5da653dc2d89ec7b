"""A film's `.srt` subtitles as conversations. Speakers are not marked, so a change of cue stands for one."""

import re
from collections.abc import Iterator
from pathlib import Path

from rlnlp.data.files import format_suffix, read_lines
from rlnlp.errors import UserError
from rlnlp.tasks.dialogue.cleaning import spoken, without_tags
from rlnlp.tasks.dialogue.conversations import MAX_TURN_CHARACTERS, Conversation, turn_too_long

MAX_SUBTITLE_CHARACTERS = 16 * 2**20
MAX_CUE_CHARACTERS = 5000
MAX_PAUSE_IN_SENTENCE_MS = 2000
MAX_PAUSE_IN_SCENE_MS = 20_000
TIMING = re.compile(r"\s*(\d{1,2}:\d{1,2}:\d{1,2}[.,]\d{1,3}) *--> *(\d{1,2}:\d{1,2}:\d{1,2}[.,]\d{1,3})")

_BROKEN_TIMING = re.compile(r"\s*-?\d+:\d.{0,20}->|.{0,20}-> *\d+:\d")
_NEW_SPEAKER = re.compile(r"(?:^|(?<=[.?!。？！] ))[-‐–—](?![-\d])|^(?=[A-Z][A-Z0-9 .]{0,20}: )", re.MULTILINE)
_ELLIPSIS = ("...", "…")


def is_subtitle_file(path: Path) -> bool:
    return format_suffix(path, [".srt"]) == ".srt" and not path.name.startswith(".")


def read_scenes(path: Path) -> list[Conversation]:
    """The film's turns, cut wherever nobody speaks for a long time."""
    scenes: list[list[str]] = []
    last_end = 0
    for start, end, text in _cues(path):
        pause, last_end = start - last_end, end
        # Time runs backwards where files were joined.
        if not scenes or abs(pause) > MAX_PAUSE_IN_SCENE_MS:
            scenes.append([])
        turns = scenes[-1]
        first, *others = (spoken(part) for part in _NEW_SPEAKER.split(text))
        if turns and pause <= MAX_PAUSE_IN_SENTENCE_MS and _runs_on(turns[-1], first):
            turns[-1] = f"{turns[-1].rstrip('.…')} {first.lstrip('.… ')}".strip()
            if len(turns[-1]) > MAX_TURN_CHARACTERS:
                raise turn_too_long(str(path), turns[-1])
        elif first or not others:
            turns.append(first)
        turns += others
    return [Conversation(f"{path.name}/{number}", path.name, turns) for number, turns in enumerate(scenes, start=1)]


def _cues(path: Path) -> Iterator[tuple[int, int, str]]:
    """Start and end in milliseconds, and text."""
    import pysubs2

    cues = pysubs2.SSAFile.from_string(_checked_text(path), format_="srt", keep_html_tags=True)
    if not cues:
        raise UserError(f"{path} holds no subtitles: no line reads like 00:00:01,000 --> 00:00:03,000.")
    for cue in cues:
        yield cue.start, cue.end, "\n".join(without_tags(line).strip() for line in cue.plaintext.split("\n"))


def _checked_text(path: Path) -> str:
    """The library would take a damaged timing line for speech."""
    lines: list[str] = []
    size = cue_size = 0
    for number, line in read_lines(path):
        size += len(line) + 1
        if size > MAX_SUBTITLE_CHARACTERS:
            raise UserError(f"{path} is over the limit of {MAX_SUBTITLE_CHARACTERS:,} characters for one film.")
        cue_size = 0 if TIMING.match(line) else cue_size + len(line) + 1
        if cue_size > MAX_CUE_CHARACTERS:
            raise UserError(f"{path}, line {number}: over the limit of {MAX_CUE_CHARACTERS:,} characters for one cue.")
        if _BROKEN_TIMING.match(line) and not TIMING.match(line):
            raise UserError(f"{path}, line {number}: the timing should read like 00:00:01,000 --> 00:00:03,000.")
        lines.append(line.strip())
    return "\n".join(lines)


def _runs_on(before: str, after: str) -> bool:
    """Whether a cue continues the sentence of the one before."""
    if not before or not after:
        return False
    if before.endswith(_ELLIPSIS):
        return after.startswith(_ELLIPSIS) or after[0].islower()
    # Some subtitles, and most in Chinese, end no sentence with a mark.
    return before.endswith((",", ";", "，", "、")) or (
        before[-1].isalnum() and after[0].islower() and not before.islower()
    )
