"""Tell which format a file or folder is in, and read its conversations."""

import re
from itertools import islice
from pathlib import Path

from rlnlp.data.files import RECORD_SUFFIXES, Reading, format_suffix, read_lines, read_records
from rlnlp.data.streams import Stream, streamed
from rlnlp.errors import UserError
from rlnlp.tasks.dialogue import cornell, plain_text, subtitles
from rlnlp.tasks.dialogue.conversations import MAX_TURN_CHARACTERS, Conversation
from rlnlp.tasks.dialogue.records import record_conversations

_TABLES = (".csv", ".tsv", ".xlsx")
_OTHER_SUBTITLES = (".vtt", ".ass", ".ssa", ".sub")
_LINES_TO_JUDGE_BY = 200
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"|\s*\[\s*(\[\s*)?"[^"]*"\s*,')
_BABI_QUESTION = re.compile(r"\d+ [^\t]+\? ?\t")
_USE_JSON = 'Save it as JSON lines, one conversation to a line: {"turns": ["Hello.", "Hi!"]}.'


def files_behind(path: Path) -> list[Path]:
    """Every file that reading `path` opens."""
    return cornell.cornell_files(path) or (_films(path) if path.is_dir() else [path])


def read_conversations(path: Path, labelled: bool, max_lines: int | None = None) -> Stream[Conversation]:
    """Unless `labelled`, text and subtitles give each turn alone. `max_lines` limits text with one turn to a line."""
    if files := cornell.cornell_files(path):
        return streamed(Reading(cornell.read_cornell(files), []))
    if path.is_dir() or subtitles.is_subtitle_file(path):
        return streamed(_read_subtitles(files_behind(path), labelled))
    suffix = format_suffix(path, _TABLES + _OTHER_SUBTITLES)
    if suffix in RECORD_SUFFIXES:
        return record_conversations(read_records(path))
    if suffix in _TABLES:
        raise UserError(f"{path} is a table, which the dialogue task does not read. {_USE_JSON}")
    if suffix in _OTHER_SUBTITLES:
        raise UserError(f"{path} holds subtitles in a format other than .srt. Convert it: pysubs2 --to srt FILE")
    # Almost anything would pass for one turn to a line, so the other formats are ruled out by their content.
    top = _top_lines(path)
    if number := next((number for number, line in top.items() if "\0" in line), None):
        raise UserError(f"{path}, line {number}: this is not UTF-8 text, as it holds a zero byte. Save it as UTF-8.")
    if _JSON_START.match("\n".join(top.values())):
        return record_conversations(read_records(path))
    if any(map(plain_text.END_OF_TURN.search, top.values())):
        return plain_text.marked_conversations(read_lines(path), str(path))
    if any(map(subtitles.TIMING.match, islice(top.values(), 5))):
        return streamed(_read_subtitles([path], labelled))
    _refuse_other_text(path, top)
    if labelled:
        return streamed(plain_text.line_conversations(read_lines(path), str(path), max_lines))
    return plain_text.line_messages(read_lines(path), str(path))


def _read_subtitles(films: list[Path], labelled: bool) -> Reading[Conversation]:
    scenes = [scene for film in films for scene in subtitles.read_scenes(film)]
    if labelled:
        return Reading(scenes, [])
    messages = [
        Conversation(f"{identifier}:{number}", source, [turn])
        for identifier, source, turns in scenes
        for number, turn in enumerate(turns, start=1)
        if turn
    ]
    return Reading(messages, [])


def _films(folder: Path) -> list[Path]:
    try:
        films = sorted(filter(subtitles.is_subtitle_file, folder.iterdir()))
    except OSError as error:
        raise UserError(f"{folder} cannot be read: {error.strerror}.") from error
    if not films:
        raise UserError(f"{folder} holds no .srt files. Name the folder that holds them, or one data file.")
    return films


def _top_lines(path: Path) -> dict[int, str]:
    """The start of each of the first lines with text, by line number."""
    lines = ((number, line[: 2 * MAX_TURN_CHARACTERS].strip()) for number, line in read_lines(path) if line.strip())
    return dict(islice(lines, _LINES_TO_JUDGE_BY))


def _refuse_other_text(path: Path, top: dict[int, str]) -> None:
    for number, line in top.items():
        place = f"{path}, line {number}"
        if _JSON_START.match(line):
            raise UserError(f"{place}: this line is JSON, but the lines above it are not. Remove them.")
        if _BABI_QUESTION.match(line):
            raise UserError(f"{place}: this is a bAbI question, not dialogue.")
        if line.lower() == "@highlight":
            raise UserError(f"{place}: this is an article with highlights, for summarization, not dialogue.")
        if cornell.SEPARATOR in line:
            raise UserError(f"{place}: Cornell's files must be side by side, as {' and '.join(cornell.FILE_NAMES)}.")
    tabbed = [number for number, line in top.items() if "\t" in line]
    if len(tabbed) > max(1, len(top) / 2):
        raise UserError(f"{path}, line {tabbed[0]}: tabs make this a table, not one turn to a line. {_USE_JSON}")
