"""Reads SubRip or WebVTT subtitles as conversations. Speakers are rarely marked, so each cue is taken as a turn."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rlnlp.data.files.records import Reading, format_suffix, read_lines
from rlnlp.data.files.streams import event_notes
from rlnlp.errors import UserError
from rlnlp.tasks.dialogue.data.cleaning import spoken, without_tags
from rlnlp.tasks.dialogue.data.conversations import MAX_TURN_CHARACTERS, Conversation, turn_too_long

MAX_SUBTITLE_CHARACTERS = 16 * 2**20
MAX_CUE_CHARACTERS = 5000
MAX_PAUSE_IN_SENTENCE_MS = 2000
MAX_PAUSE_IN_SCENE_MS = 20_000
MIN_PUNCTUATED_SHARE = 0.1  # of cues; below it, a missing full stop says nothing

_SUFFIXES = (".srt", ".vtt")
_WEBVTT = "WEBVTT"
_TIMING = re.compile(r"\s*(\d{1,2}:\d{1,2}:\d{1,2}[.,]\d{1,3}) *--> *(\d{1,2}:\d{1,2}:\d{1,2}[.,]\d{1,3})")
_WEBVTT_TIMING = re.compile(r"\s*(\d{1,4}:)?\d\d:\d\d\.\d{3}\s*-->\s*(\d{1,4}:)?\d\d:\d\d\.\d{3}")
_BROKEN_TIMING = re.compile(r"\s*-?\d+:\d.{0,20}->|.{0,20}-> *\d+:\d")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>")
_WORD_TIMING = re.compile(r"<[\d:.]+>")
_WEBVTT_TAG = re.compile(r"<rt>[^<>]*</rt>|</?[a-z\d][^<>]*>")
_LINE_BREAK = re.compile(r"\n|(?<=\S)\||\|(?= ?-)|<br ?/?>|\[br\]", re.IGNORECASE)
_NEW_SPEAKER = re.compile(r"(?:^|(?<=[.?!。？！] ))[-‐–—](?![-\d])|^(?=[A-Z][A-Z0-9 .]{0,20}: )", re.MULTILINE)
_SENTENCE_END = re.compile(r"[.?!…。？！؟।]")
_ELLIPSIS = ("...", "…")

_JOINED = (
    "cue was joined to the one before, whose sentence it goes on with",
    "cues were joined to the one before, whose sentence they go on with",
)
_NOT_JOINED = (
    "cue starts in lower case, but was not joined to the one before, as its film marks no ends of sentences",
    "cues start in lower case, but were not joined to the one before, as their film marks no ends of sentences",
)


class _Cue(NamedTuple):
    start: int  # in milliseconds
    end: int
    text: str


def is_subtitle_file(path: Path) -> bool:
    return not path.name.startswith(".") and format_suffix(path, _SUFFIXES) in _SUFFIXES


def starts_as_subtitles(lines: Sequence[str]) -> bool:
    return lines[0].startswith(_WEBVTT) or any(_TIMING.match(line) or _WEBVTT_TIMING.match(line) for line in lines[:5])


def read_scenes(films: Iterable[Path]) -> Reading[Conversation]:
    """The films' turns, cut wherever nobody speaks for a long time."""
    events: Counter[tuple[str, str]] = Counter()
    scenes = [
        Conversation(f"{film.name}/{number}", film.name, turns, film.name)
        for film in films
        for number, turns in enumerate(_scenes(film, events), start=1)
    ]
    return Reading(scenes, event_notes(events))


def _scenes(path: Path, events: Counter[tuple[str, str]]) -> list[list[str]]:
    cues = _cues(path)
    is_punctuated = sum(bool(_SENTENCE_END.search(cue.text)) for cue in cues) >= MIN_PUNCTUATED_SHARE * len(cues)
    scenes: list[list[str]] = []
    last_end = 0
    for start, end, text in cues:
        pause, last_end = start - last_end, end
        # Time runs backwards where files were joined.
        if not scenes or abs(pause) > MAX_PAUSE_IN_SCENE_MS:
            scenes.append([])
        turns = scenes[-1]
        first, *others = (spoken(part) for part in _NEW_SPEAKER.split(text))
        runs_on = bool(turns) and pause <= MAX_PAUSE_IN_SENTENCE_MS and _runs_on(turns[-1], first)
        if runs_on and not is_punctuated and turns[-1][-1].isalnum():
            events[_NOT_JOINED] += 1
            turns.append(first)
        elif runs_on:
            events[_JOINED] += 1
            turns[-1] = f"{turns[-1].rstrip('.…')} {first.lstrip('.… ')}".strip()
            if len(turns[-1]) > MAX_TURN_CHARACTERS:
                raise turn_too_long(str(path), turns[-1])
        elif first or not others:
            turns.append(first)
        turns += others
    return scenes


def _cues(path: Path) -> list[_Cue]:
    import pysubs2

    is_webvtt = next(line for _, line in read_lines(path) if line.strip()).lstrip().startswith(_WEBVTT)
    lines = (
        _webvtt_cue_lines(list(_checked_lines(path, _WEBVTT_TIMING))) if is_webvtt else _checked_lines(path, _TIMING)
    )
    text = "\n".join(line.strip() for line in lines)
    cues = pysubs2.SSAFile.from_string(text, format_="vtt" if is_webvtt else "srt", keep_html_tags=True)
    if not cues:
        raise UserError(f"{path} holds no subtitles: no line reads like 00:00:01,000 --> 00:00:03,000.")
    return [
        _Cue(cue.start, cue.end, "\n".join(without_tags(line).strip() for line in _LINE_BREAK.split(cue.plaintext)))
        for cue in cues
    ]


def _checked_lines(path: Path, timing: re.Pattern[str]) -> Iterator[str]:
    """Yield the lines, and refuse a damaged timing line, which pysubs2 would take for speech."""
    size = cue_size = 0
    for number, line in read_lines(path):
        size += len(line) + 1
        if size > MAX_SUBTITLE_CHARACTERS:
            raise UserError(f"{path} is over the limit of {MAX_SUBTITLE_CHARACTERS:,} characters for one film.")
        cue_size = 0 if timing.match(line) else cue_size + len(line) + 1
        if cue_size > MAX_CUE_CHARACTERS:
            raise UserError(f"{path}, line {number}: over the limit of {MAX_CUE_CHARACTERS:,} characters for one cue.")
        if _BROKEN_TIMING.match(line) and not timing.match(line):
            raise UserError(
                f"{path}, line {number}: the timing should read like 00:00:01,000 --> 00:00:03,000 or, "
                f"in a file that starts with {_WEBVTT}, like 00:01.000 --> 00:03.000."
            )
        yield line


def _webvtt_cue_lines(lines: list[str]) -> Iterator[str]:
    """Yield only the timings and the speech. pysubs2 would take notes, styles and cue names for speech too."""
    # Automatic captions, which time each word, scroll: a cue starts with the line that the one before ended on.
    scrolls = any(map(_WORD_TIMING.search, lines))
    shown = voice = ""

    def change_of_voice(found: re.Match[str]) -> str:
        nonlocal voice
        earlier, voice = voice, found[1].strip()
        return "" if voice == earlier else "\n- "

    for timing, texts in _webvtt_cues(lines):
        said = [html.unescape(_WEBVTT_TAG.sub("", _VOICE.sub(change_of_voice, text))).strip() for text in texts]
        new = said[1:] if scrolls and said[:1] == [shown] else said
        if new or not said:
            # Each cue gets a number, or pysubs2 would take a last line that is a number for that of the next cue.
            yield from ("", "1", timing, *new)
        shown = said[-1] if said else shown
    yield from ("", "1")


def _webvtt_cues(lines: list[str]) -> list[tuple[str, list[str]]]:
    """Each timing line, with the text below it as far as the next blank line."""
    cues: list[tuple[str, list[str]]] = []
    is_open = False
    for line in lines:
        if _WEBVTT_TIMING.match(line):
            cues.append((line, []))
            is_open = True
        elif is_open and line.strip():
            cues[-1][1].append(line)
        elif is_open:  # automatic captions start a cue with a line of one space
            is_open = line == " " and not cues[-1][1]
    return cues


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
