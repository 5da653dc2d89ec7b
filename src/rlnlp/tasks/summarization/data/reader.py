"""Reads articles and their summaries from records, and splits them into sentences."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, cast

from rlnlp.data.files.fields import is_missing, whole_characters
from rlnlp.data.files.records import Reading, Record, describe
from rlnlp.data.files.streams import Identifiers, Input, Stream, event_notes, gather, not_empty
from rlnlp.errors import UserError
from rlnlp.metrics.rouge_scores import Tokenizer, TokenizerChoice, choose_tokenizer, rouge_words
from rlnlp.tasks.summarization.data.formats import open_rows
from rlnlp.tasks.summarization.data.sentences import split_at_markers, split_sentences, unwrap

type Sentences = tuple[str, ...]
type Content = str | list[str]  # a text, or its sentences
type Events = Counter[tuple[str, str]]

MAX_SENTENCES = 20_000
MAX_ARTICLE_CHARACTERS = 2_000_000
MAX_SUMMARY_CHARACTERS = 20_000  # of all an article's references together
MAX_REFERENCES = 100
USUAL_COLUMNS = (("article", "highlights"), ("document", "summary"), ("text", "summary"))

_LIST_AS_TEXT = re.compile(r"""\[\s*(["'].*["']\s*)?\]""", re.DOTALL)

# What is counted while reading, worded for one article and for several.
_EMPTY_ARTICLE = ("article is empty", "articles are empty")
_EMPTY_SUMMARY = ("article has an empty summary", "articles have an empty summary")
_WORDLESS = ("summary has no word that ROUGE can score", "summaries have no word that ROUGE can score")
_ONE_SENTENCE = ("article is a single sentence", "articles are a single sentence")
_MARKED = ("text was split at sentence markers such as <t>", "texts were split at sentence markers such as <t>")
_IF_ALTERNATIVES = "If the items are alternative references, set +data.several_references=true"
_LISTED = (
    f"summary is a list, and was read as the sentences of one reference. {_IF_ALTERNATIVES}",
    f"summaries are lists, and each was read as the sentences of one reference. {_IF_ALTERNATIVES}",
)
_UNWRAPPED = (
    "article was wrapped to a fixed width, and its lines were rejoined",
    "articles were wrapped to a fixed width, and their lines were rejoined",
)


@dataclass(frozen=True, slots=True)
class Article:
    """An article and its summary. `sentences` holds the original text of each sentence, in order.

    `summary` holds the reference's sentences, or a tuple of them for each of several references. It is empty when the
    article is unlabelled.
    """

    id: str
    sentences: Sentences
    summary: Sentences | tuple[Sentences, ...]

    @property
    def references(self) -> tuple[Sentences, ...]:
        """The reference summaries. There is always at least one, which may be empty."""
        has_several = self.summary and not isinstance(self.summary[0], str)
        return cast("tuple[Sentences, ...]", self.summary if has_several else (self.summary,))

    def tokenizer(self, choice: TokenizerChoice) -> Tokenizer:
        """ROUGE's tokeniser. It depends on no extract and on no other article, so rewards and scores agree."""
        return choose_tokenizer(choice, chain(self.sentences, *self.references))


class Columns(NamedTuple):
    """The user's names for the two columns. None stands for the usual names."""

    article: str | None = None
    summary: str | None = None
    several_references: bool | None = None  # whether a list of texts holds references, rather than one's sentences

    @property
    def article_names(self) -> list[str]:
        return [self.article.strip().casefold()] if self.article else [article for article, _ in USUAL_COLUMNS]

    @property
    def summary_names(self) -> list[str]:
        return [self.summary.strip().casefold()] if self.summary else [summary for _, summary in USUAL_COLUMNS]


def read_articles(path: Path, labelled: bool, *layouts: Columns) -> Reading[Article]:
    """Read a file, or a folder of stories, in order. Summaries are required if `labelled`, and otherwise ignored."""
    return gather(stream_articles(path, labelled, *layouts))


def parse_articles(records: Iterable[Record], labelled: bool, *layouts: Columns) -> Reading[Article]:
    """`read_articles` for records that are already in memory."""
    return gather(stream_articles(records, labelled, *layouts))


def stream_articles(rows: Input, labelled: bool, *layouts: Columns) -> Stream[Article]:
    """Yield the articles, using the first of the layouts that fits the first record.

    The default is the usual layout.
    """
    layouts = layouts or (Columns(),)
    if not isinstance(rows, Path):
        return (yield from _in_records(rows, labelled, layouts))
    expected = {"id", *(name for columns in layouts for name in (*columns.article_names, *columns.summary_names))}
    records, has_columns, notes = open_rows(rows, labelled, expected)
    articles = _in_records(records, labelled, layouts if has_columns else (Columns(),))
    return notes + (yield from not_empty(articles, f"{rows} holds no articles."))


def _in_records(records: Iterable[Record], labelled: bool, layouts: Sequence[Columns]) -> Stream[Article]:
    used = Identifiers()
    events: Events = Counter()
    for record in records:
        if not used.count:
            article_key, summary_key, several_references = _choose_columns(record, labelled, layouts)
        identifier = used.of(record)
        sentences = _article(record, article_key, events)
        references = _references(record, summary_key, several_references, events) if summary_key else ()
        events[_EMPTY_ARTICLE] += not sentences
        events[_EMPTY_SUMMARY] += labelled and not references
        events[_WORDLESS] += bool(references) and not any(rouge_words(text, "unicode") for text in chain(*references))
        events[_ONE_SENTENCE] += len(sentences) == 1
        yield Article(identifier, sentences, references[0] if len(references) == 1 else references)
    return event_notes(events)


def _choose_columns(record: Record, labelled: bool, layouts: Sequence[Columns]) -> tuple[str, str | None, bool | None]:
    has_article = False
    for columns in layouts:
        articles = [name for name in columns.article_names if name in record.fields]
        summaries = [name for name in columns.summary_names if name in record.fields]
        pairs = [(article, summary) for article in articles for summary in summaries if article != summary]
        has_article |= bool(articles)
        if pairs or (articles and not labelled):
            article, summary = min(pairs, key=lambda pair: pair not in USUAL_COLUMNS, default=(articles[0], None))
            return article, summary if labelled else None, columns.several_references
    names = (name for columns in layouts for name in (columns.summary_names if has_article else columns.article_names))
    raise UserError(
        f"{record.place}: no {'summary' if has_article else 'article'} column "
        f"({' or '.join(map(repr, dict.fromkeys(names)))}) among {list(record.fields)!r:.200}. "
        "If this is summarization data, name its columns with +data.article_column=NAME and +data.summary_column=NAME."
    )


def _article(record: Record, key: str, events: Events) -> Sentences:
    content = _content(record, key, _field(record, key))
    _check_size(record, key, [content], MAX_ARTICLE_CHARACTERS)
    if isinstance(content, str) and (unwrapped := unwrap(content)) != content:
        events[_UNWRAPPED] += 1
        content = unwrapped
    return _sentences(record, content, events)


def _references(record: Record, key: str, several: bool | None, events: Events) -> tuple[Sentences, ...]:
    """Return the reference summaries that are not empty."""
    value, texts = _field(record, key), None
    if isinstance(value, list | tuple):
        if several or any(isinstance(item, list | tuple) for item in value):
            texts = value
        events[_LISTED] += several is None and texts is None and len(value) > 1
    contents = [_content(record, key, text) for text in texts or [value]]
    if len(contents) > MAX_REFERENCES:
        raise UserError(f"{record.place}: {len(contents):,} references are over the limit of {MAX_REFERENCES}.")
    _check_size(record, key, contents, MAX_SUMMARY_CHARACTERS)
    return tuple(filter(None, (_sentences(record, content, events) for content in contents)))


def _field(record: Record, key: str) -> object:
    if key not in record.fields:
        raise UserError(f"{record.place}: '{key}' is missing, though the first row has it. Use \"\" if it is empty.")
    return record.fields[key]


def _content(record: Record, key: str, value: Any) -> Content:
    if is_missing(value):
        return ""
    is_list = isinstance(value, list | tuple)
    texts = list(value) if is_list else [value]
    for text in texts:
        if not isinstance(text, str):
            found = f"its list holds {describe(text)}" if is_list else f"is {describe(text)}"
            raise UserError(f"{record.place}: '{key}' must be text or a list of sentences, but {found}.")
        whole_characters(text, record.place, key)
    if not is_list and _LIST_AS_TEXT.fullmatch(value):
        raise UserError(
            f"{record.place}: '{key}' is a list written out as text, {describe(value)}. "
            "Save lists as JSON lines or Parquet, or put one sentence on each line of the field."
        )
    return texts if is_list else value


def _check_size(record: Record, key: str, contents: list[Content], max_characters: int) -> None:
    size = sum(len(content) if isinstance(content, str) else sum(map(len, content)) for content in contents)
    if size > max_characters:
        raise UserError(f"{record.place}: '{key}' has {size:,} characters, over the limit of {max_characters:,}.")


def _sentences(record: Record, content: Content, events: Events) -> Sentences:
    texts = [content] if isinstance(content, str) else content
    pieces = [piece for text in texts for piece in split_at_markers(text)]
    events[_MARKED] += len(pieces) > len(texts)
    if isinstance(content, str):
        sentences = split_sentences("\n".join(pieces))
    else:
        sentences = tuple(filter(None, map(str.strip, pieces)))
    if len(sentences) > MAX_SENTENCES:
        raise UserError(f"{record.place}: {len(sentences):,} sentences are over the limit of {MAX_SENTENCES:,}.")
    return sentences
