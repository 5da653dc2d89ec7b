"""Tell which format a file or folder is in, and read its conversations."""

import re
from itertools import islice
from pathlib import Path

from rlnlp.data.files.records import RECORD_SUFFIXES, Reading, format_suffix, read_lines, read_records
from rlnlp.data.files.streams import Stream, streamed
from rlnlp.errors import UserError
from rlnlp.tasks.dialogue.data.conversations import MAX_TURN_CHARACTERS, Conversation
from rlnlp.tasks.dialogue.formats import cornell, parlai, plain_text, subtitles, tables
from rlnlp.tasks.dialogue.formats.records import record_conversations

_TABLES = (".csv", ".tsv")
_SPREADSHEETS = (".xlsx", ".xls", ".ods")
_OTHER_SUBTITLES = (".ass", ".ssa", ".sub", ".ttml", ".smi")
_OTHER_SUBTITLES_START = re.compile(r"\[Script Info\]|\{\d+\}\{\d+\}|<SAMI>|<tt ", re.IGNORECASE)
_LINES_TO_JUDGE_BY = 200
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"|\s*\[\s*(\[\s*)?"[^"]*"\s*,')
_BABI_QUESTION = re.compile(r"\d+ [^\t]+\? ?\t[^\t]+\t\d")
_PARLAI_FIELDS = re.compile(r"text:.*\t(?:eval_)?labels:")
_NAME_THE_COLUMNS = "Give it a header that names its columns: message and reply, or conversation_id, speaker and text."


def files_behind(path: Path) -> list[Path]:
    """Every file that reading `path` opens."""
    return cornell.cornell_files(path) or (_films(path) if path.is_dir() else [path])


def read_conversations(
    path: Path, labelled: bool, is_subtitles: bool = False, max_lines: int | None = None
) -> Stream[Conversation]:
    """Read the file's conversations. Unless `labelled`, each turn of plain text or subtitles is one by itself.

    `is_subtitles` and `max_lines` apply only to plain text with one turn on each line.
    """
    if files := cornell.cornell_files(path):
        return streamed(Reading(cornell.read_cornell(files), []))
    if path.is_dir() or subtitles.is_subtitle_file(path):
        return streamed(_read_subtitles(files_behind(path), labelled))
    suffix = format_suffix(path, _TABLES + _SPREADSHEETS + _OTHER_SUBTITLES)
    if suffix in RECORD_SUFFIXES:
        return record_conversations(read_records(path), labelled)
    if suffix in _TABLES:
        return record_conversations(tables.table_records(path), labelled)
    if suffix in _SPREADSHEETS:
        raise UserError(f"{path} is a spreadsheet. Save it as CSV.")
    if suffix in _OTHER_SUBTITLES:
        raise _other_subtitles(path)
    # Almost anything would pass for one turn to a line, so the other formats are ruled out by their content.
    top = _top_lines(path)
    lines = list(top.values())
    if number := next((number for number, line in top.items() if "\0" in line), None):
        raise UserError(f"{path}, line {number}: this is not UTF-8 text, as it holds a zero byte. Save it as UTF-8.")
    if _JSON_START.match("\n".join(lines)):
        return record_conversations(read_records(path), labelled)
    if tables.has_header(lines):
        return record_conversations(tables.table_records(path), labelled)
    if any(map(plain_text.END_OF_TURN.search, lines)):
        return plain_text.marked_conversations(read_lines(path), str(path))
    if subtitles.starts_as_subtitles(lines):
        return streamed(_read_subtitles([path], labelled))
    if parlai.is_numbered(lines) and not any(map(_BABI_QUESTION.match, lines)):
        return parlai.numbered_conversations(read_lines(path), str(path))
    _refuse_other_text(path, top)
    if labelled:
        return streamed(plain_text.line_conversations(read_lines(path), str(path), is_subtitles, max_lines))
    return plain_text.line_messages(read_lines(path), str(path), is_subtitles)


def _read_subtitles(films: list[Path], labelled: bool) -> Reading[Conversation]:
    scenes, notes = subtitles.read_scenes(films)
    if labelled:
        return Reading(scenes, notes)
    messages = [
        Conversation(f"{scene.id}:{number}", scene.source, [turn])
        for scene in scenes
        for number, turn in enumerate(scene.turns, start=1)
        if turn
    ]
    return Reading(messages, notes)


def _films(folder: Path) -> list[Path]:
    try:
        films = sorted(filter(subtitles.is_subtitle_file, folder.iterdir()))
    except OSError as error:
        raise UserError(f"{folder} cannot be read: {error.strerror}.") from error
    if not films:
        raise UserError(f"{folder} holds no .srt or .vtt files. Name the folder that holds them, or one data file.")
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
        if _PARLAI_FIELDS.match(line):
            raise UserError(f"{place}: this is ParlAI's text:/labels: format. Save it as JSON lines or CSV.")
        if _OTHER_SUBTITLES_START.match(line):
            raise _other_subtitles(path)
        if line.lower() == "@highlight":
            raise UserError(f"{place}: this is an article with highlights, for summarization, not dialogue.")
        if cornell.SEPARATOR in line:
            raise UserError(f"{place}: Cornell's files must be side by side, as {' and '.join(cornell.FILE_NAMES)}.")
    tabbed = [number for number, line in top.items() if "\t" in line]
    if len(tabbed) > max(1, len(top) / 2):
        raise UserError(
            f"{path}, line {tabbed[0]}: tabs make this a table, not one turn to a line. {_NAME_THE_COLUMNS}"
        )
    if separator := tables.table_separator(list(top.values())):
        raise UserError(
            f"{path} is a table with {separator!r} between its columns, not one turn to a line. {_NAME_THE_COLUMNS}"
        )


def _other_subtitles(path: Path) -> UserError:
    return UserError(f"{path} holds subtitles other than SubRip or WebVTT. Convert it: pysubs2 --to srt FILE")
