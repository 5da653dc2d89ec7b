"""Read articles and their summaries, as sentences, from JSON, Parquet, CSV, stories or plain text."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from rlnlp.data.delimited import HEADER_SEARCH_LINES, find_header, read_table
from rlnlp.data.fields import is_missing, whole_characters
from rlnlp.data.files import RECORD_SUFFIXES, Reading, Record, describe, format_suffix, read_lines, read_records
from rlnlp.data.streams import Identifiers, Input, Stream, event_notes, gather, not_empty
from rlnlp.errors import UserError
from rlnlp.metrics.rouge_scores import rouge_words
from rlnlp.tasks.summarization.sentences import split_sentences, unwrap
from rlnlp.tasks.summarization.stories import folder_records, story_record

MAX_SENTENCES = 20_000
MAX_ARTICLE_CHARACTERS = 2_000_000
MAX_SUMMARY_CHARACTERS = 20_000
USUAL_COLUMNS = (("article", "highlights"), ("document", "summary"), ("text", "summary"))

_FORMATS = dict.fromkeys(RECORD_SUFFIXES, "records") | {".csv": "table", ".tsv": "table", ".story": "story"}
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_LIST_AS_TEXT = re.compile(r"""\[\s*(["'].*["']\s*)?\]""", re.DOTALL)

# What is counted while reading, worded for one article and for several.
_EMPTY_ARTICLE = ("article is empty", "articles are empty")
_EMPTY_SUMMARY = ("article has an empty summary", "articles have an empty summary")
_WORDLESS = ("summary has no word that ROUGE can score", "summaries have no word that ROUGE can score")
_ONE_SENTENCE = ("article is a single sentence", "articles are a single sentence")
_UNWRAPPED = (
    "article was wrapped to a fixed width, and its lines were rejoined",
    "articles were wrapped to a fixed width, and their lines were rejoined",
)


@dataclass(frozen=True, slots=True)
class Article:
    """`sentences` holds the original text of each, in order. `summary` is empty when the article is unlabelled."""

    id: str
    sentences: tuple[str, ...]
    summary: tuple[str, ...]


class Columns(NamedTuple):
    """The user's names for the two columns. None stands for the usual names."""

    article: str | None = None
    summary: str | None = None


_USUAL = Columns()


def read_articles(path: Path, labelled: bool, columns: Columns = _USUAL) -> Reading[Article]:
    """Read a file, or a folder of stories, in order. Summaries are required if `labelled`, and otherwise ignored."""
    return gather(stream_articles(path, labelled, columns))


def parse_articles(records: Iterable[Record], labelled: bool, columns: Columns = _USUAL) -> Reading[Article]:
    """`read_articles` for records that are already in memory."""
    return gather(stream_articles(records, labelled, columns))


def stream_articles(rows: Input, labelled: bool, columns: Columns = _USUAL) -> Stream[Article]:
    return _in_file(rows, labelled, columns) if isinstance(rows, Path) else _in_records(rows, labelled, columns)


def _in_file(path: Path, labelled: bool, columns: Columns) -> Stream[Article]:
    if path.is_dir():
        return _in_records(folder_records(path), labelled)
    expected = {"id", *_article_names(columns), *_summary_names(columns)}
    kind = _format(path, expected)
    if kind in ("story", "text"):
        record = story_record(read_lines(path), str(path), path.stem)
        if labelled and kind == "text" and not record.fields["highlights"]:
            raise UserError(
                f"{path} is plain text without summaries, which only predict can use. "
                "Training and scoring need JSON lines, Parquet, CSV or .story files."
            )
        return _in_records([record], labelled)
    records = read_table(path, expected) if kind == "table" else read_records(path)
    return not_empty(_in_records(records, labelled, columns), f"{path} holds no articles.")


def _in_records(records: Iterable[Record], labelled: bool, columns: Columns = _USUAL) -> Stream[Article]:
    """The first record settles which columns are read."""
    used = Identifiers()
    events: Counter[tuple[str, str]] = Counter()
    for record in records:
        if not used.count:
            article_key, summary_key = _choose_columns(record, labelled, columns)
        identifier = used.of(record)
        sentences = _article(record, article_key, events)
        summary = _sentences(record, _content(record, summary_key, MAX_SUMMARY_CHARACTERS)) if summary_key else ()
        events[_EMPTY_ARTICLE] += not sentences
        events[_EMPTY_SUMMARY] += labelled and not summary
        events[_WORDLESS] += bool(summary) and not any(map(rouge_words, summary))
        events[_ONE_SENTENCE] += len(sentences) == 1
        yield Article(identifier, sentences, summary)
    return event_notes(events)


def _format(path: Path, expected: set[str]) -> str:
    if suffix := format_suffix(path, _FORMATS):
        return _FORMATS[suffix]
    # Rows saved as .txt must not pass for one long article.
    top = [line for _, line in islice(read_lines(path), HEADER_SEARCH_LINES)]
    if _JSON_START.match("\n".join(top)):
        return "records"
    return "table" if len(expected.intersection(find_header(top, expected).names)) > 1 else "text"


def _article_names(columns: Columns) -> list[str]:
    return [columns.article.strip().casefold()] if columns.article else [article for article, _ in USUAL_COLUMNS]


def _summary_names(columns: Columns) -> list[str]:
    return [columns.summary.strip().casefold()] if columns.summary else [summary for _, summary in USUAL_COLUMNS]


def _choose_columns(record: Record, labelled: bool, columns: Columns) -> tuple[str, str | None]:
    articles = [name for name in _article_names(columns) if name in record.fields]
    summaries = [name for name in _summary_names(columns) if name in record.fields]
    if not articles:
        raise _unknown_columns(record, "article", _article_names(columns))
    pairs = [(article, summary) for article in articles for summary in summaries if article != summary]
    if labelled and not pairs:
        raise _unknown_columns(record, "summary", _summary_names(columns))
    article, summary = min(pairs, key=lambda pair: pair not in USUAL_COLUMNS, default=(articles[0], None))
    return article, summary if labelled else None


def _unknown_columns(record: Record, role: str, names: list[str]) -> UserError:
    return UserError(
        f"{record.place}: no {role} column ({' or '.join(map(repr, dict.fromkeys(names)))}) among "
        f"{list(record.fields)!r:.200}. If this is summarization data, name its columns with "
        "+data.article_column=NAME and +data.summary_column=NAME."
    )


def _article(record: Record, key: str, events: Counter[tuple[str, str]]) -> tuple[str, ...]:
    content = _content(record, key, MAX_ARTICLE_CHARACTERS)
    if isinstance(content, str) and (unwrapped := unwrap(content)) != content:
        events[_UNWRAPPED] += 1
        content = unwrapped
    return _sentences(record, content)


def _content(record: Record, key: str, max_characters: int) -> str | list[str]:
    """A field's text, or its list of sentences."""
    if key not in record.fields:
        raise UserError(f"{record.place}: '{key}' is missing, though the first row has it. Use \"\" if it is empty.")
    value = record.fields[key]
    if is_missing(value):
        return ""
    is_list = isinstance(value, list | tuple)
    texts = list(value) if is_list else [value]
    for text in texts:
        if not isinstance(text, str):
            found = f"its list holds {describe(text)}" if is_list else f"is {describe(text)}"
            raise UserError(f"{record.place}: '{key}' must be text or a list of sentences, but {found}.")
        whole_characters(text, record.place, key)
    if (size := sum(map(len, texts))) > max_characters:
        raise UserError(f"{record.place}: '{key}' has {size:,} characters, over the limit of {max_characters:,}.")
    if not is_list and _LIST_AS_TEXT.fullmatch(value):
        raise UserError(
            f"{record.place}: '{key}' is a list written out as text, {describe(value)}. "
            "Save lists as JSON lines or Parquet, or put one sentence on each line of the field."
        )
    return texts if is_list else value


def _sentences(record: Record, content: str | list[str]) -> tuple[str, ...]:
    sentences = split_sentences(content) if isinstance(content, str) else tuple(filter(None, map(str.strip, content)))
    if len(sentences) > MAX_SENTENCES:
        raise UserError(f"{record.place}: {len(sentences):,} sentences are over the limit of {MAX_SENTENCES:,}.")
    return sentences
