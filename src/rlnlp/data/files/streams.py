"""Streams of examples. One reader thus serves both training, which keeps them all, and predicting on a huge file."""

import sqlite3
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path

from rlnlp.data.files.fields import optional_name
from rlnlp.data.files.records import Reading, Record
from rlnlp.errors import UserError

type Input = Path | Iterable[Record]  # a file, or records that are already in memory
type Stream[Example] = Generator[Example, None, list[str]]  # yields the examples, then returns the notes


def in_parts[Example](stream: Stream[Example], size: int | None) -> Iterator[Reading[Example]]:
    """Yield chunks of `size` examples. The last chunk has the notes, and is empty only if the stream is."""
    examples: list[Example] = []
    with closing(stream):
        while True:
            try:
                example = next(stream)
            except StopIteration as end:
                yield Reading(examples, end.value)
                return
            if len(examples) == size:
                yield Reading(examples, [])
                examples = []
            examples.append(example)


def gather[Example](stream: Stream[Example]) -> Reading[Example]:
    (whole,) = in_parts(stream, None)
    return whole


def streamed[Example](reading: Reading[Example]) -> Stream[Example]:
    """Turn examples that had to be read all at once into a stream."""
    yield from reading.examples
    return reading.notes


def not_empty[Example](stream: Stream[Example], complaint: str) -> Stream[Example]:
    try:
        first = next(stream)
    except StopIteration:
        raise UserError(complaint) from None
    yield first
    return (yield from stream)


def counted(count: int, one: str, several: str) -> list[str]:
    """Return a note that says how often something happened, or no note if it never did."""
    return [f"{count:,} {one if count == 1 else several}"] if count else []


def event_notes(events: Mapping[tuple[str, str], int]) -> list[str]:
    """Apply `counted` to each event. An event is its singular and its plural wording."""
    return [note for wording, count in events.items() for note in counted(count, *wording)]


class Identifiers:
    """The ids seen so far, to refuse a duplicate. SQLite moves them to a temporary file once they exceed 2 MB."""

    def __init__(self) -> None:
        self.count = 0
        # A generator may be resumed, or dropped, by another thread than the one that started it.
        self._table = sqlite3.connect("", check_same_thread=False)
        self._table.execute("CREATE TABLE used (id TEXT PRIMARY KEY, place BLOB) WITHOUT ROWID")

    def add(self, identifier: str, place: str) -> None:
        try:
            # A file's name need not be valid Unicode.
            self._table.execute("INSERT INTO used VALUES (?, ?)", (identifier, place.encode(errors="replace")))
        except sqlite3.IntegrityError:
            (earlier,) = self._table.execute("SELECT place FROM used WHERE id = ?", (identifier,)).fetchone()
            raise UserError(f"{place}: the id {identifier!r} was already used at {earlier.decode()}.") from None
        except sqlite3.OperationalError as error:
            raise UserError(f"Could not keep the ids in a temporary file: {error}. Set TMPDIR=FOLDER.") from error
        self.count += 1

    def of(self, record: Record) -> str:
        """Add the record's id or, if it has none, its position."""
        identifier = optional_name(record, "id").strip() or str(self.count + 1)
        self.add(identifier, record.place)
        return identifier

    def __del__(self) -> None:
        self._table.close()
