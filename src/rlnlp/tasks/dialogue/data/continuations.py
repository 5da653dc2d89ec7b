"""Put together the conversations that a file gives in overlapping rows, such as each reply with its history."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from rlnlp.data.examples import paused_collector
from rlnlp.data.files.records import Reading
from rlnlp.data.files.streams import counted
from rlnlp.tasks.dialogue.data.conversations import Conversation

MAX_WINDOW_TURNS = 200  # the longest overlap looked for, unless it is a whole row
# A smaller share of rows overlaps by accident, as in DailyDialog's test split, which must be scored as published.
MIN_REPEATING_SHARE = 0.01


class _Link(NamedTuple):
    earlier: int  # the row that ends with the turns that this one starts with
    shared: int  # how many turns those are


@paused_collector()
def join_rows(reading: Reading[Conversation]) -> Reading[Conversation]:
    """Join overlapping rows, so that repeated turns count as history and not as replies. Identical rows all count."""
    rows = [row._replace(source=row.group) if row.group else row for row in reading.examples]
    conversations, repeating = _joined(rows, _links(rows))
    if repeating < MIN_REPEATING_SHARE * len(rows):
        return Reading(rows, reading.notes)
    notes = counted(
        repeating,
        "row repeats turns of another, which were counted once",
        "rows repeat turns of others, which were counted once",
    )
    return Reading(conversations, reading.notes + notes)


def _joined(rows: list[Conversation], links: dict[int, _Link]) -> tuple[list[Conversation], int]:
    """Return the conversations and the number of overlapping rows.

    A row extends the one it continues, or branches off.
    """
    conversations: list[Conversation] = []
    homes: dict[int, Conversation] = {}  # the conversation that each row went into
    continued: set[int] = set()
    first_replies: dict[int, str] = {}  # by history
    repeating = 0
    for number in _earlier_first(len(rows), links):
        row, link = rows[number], links.get(number)
        if link and link.earlier in homes:
            repeating += 1
            home = homes[number] = homes[link.earlier]
            if link.shared == len(row.turns):
                continued.add(number)
                continue
            if link.earlier not in continued:
                continued.add(link.earlier)
                home.turns.extend(row.turns[link.shared :])
                continue
            # A branch that lacks the opening turns takes its source from the conversation that it branches from.
            shows_opening = home.source == home.id and home.turns[:2] == row.turns[:2]
            row = row._replace(history=link.shared, source=row.source if shows_opening else home.source)
        elif len(row.turns) > 2 and first_replies.setdefault(_key(row, 0, -1), row.turns[-1]) != row.turns[-1]:
            repeating += 1
            row = row._replace(history=len(row.turns) - 1)
        homes[number] = row._replace(turns=list(row.turns))
        conversations.append(homes[number])
    return conversations, repeating


def _links(rows: list[Conversation]) -> dict[int, _Link]:
    """Find each row's longest overlap with the end of another. One shared turn is too common to count as an overlap."""
    whole, endings, lengths = _index(rows)
    last_pairs = {pair for row in rows if all(pair := tuple(row.turns[-2:]))}
    links: dict[int, _Link] = {}
    extended: set[int] = set()
    for number, row in enumerate(rows):
        for shared in range(len(row.turns) - 1, 1, -1):
            if shared not in lengths or (row.turns[shared - 2], row.turns[shared - 1]) not in last_pairs:
                continue
            key = _key(row, 0, shared)
            earlier = _nearest(whole.get(key) or endings.get(key), number)
            # One conversation may start the way another ends, so a short overlap counts only between neighbouring rows.
            if earlier is not None and (key in whole or 2 * shared >= len(row.turns) or earlier == number - 1):
                links[number] = _Link(earlier, shared)
                extended.add(key)
                break
    for key, numbers in whole.items():  # windows that shrink as they reach the end
        if key in endings and key not in extended:
            for number in numbers:
                if (earlier := _nearest(endings[key], number)) is not None:
                    links[number] = _Link(earlier, len(rows[number].turns))
    return links


def _index(rows: list[Conversation]) -> tuple[dict[int, list[int]], dict[int, list[int]], set[int]]:
    """Index the rows by all their turns, and by each ending that could start another row. Also return those lengths."""
    first_pairs = {tuple(row.turns[:2]) for row in rows}
    whole, endings, lengths = defaultdict(list), defaultdict(list), set()
    for number, row in enumerate(rows):
        size = len(row.turns)
        whole[_key(row, 0, size)].append(number)
        lengths.add(size)
        for start in range(max(1, size - MAX_WINDOW_TURNS), size - 1):
            if (row.turns[start], row.turns[start + 1]) in first_pairs:
                endings[_key(row, start, size)].append(number)
                lengths.add(size - start)
    return whole, endings, lengths


def _key(row: Conversation, start: int, stop: int) -> int:
    return hash((row.group, *row.turns[start:stop]))


def _nearest(candidates: list[int] | None, number: int) -> int | None:
    """Return the nearest candidate above this row, which is right for a file in order, or else the last candidate."""
    if not candidates:
        return None
    nearest = candidates[bisect_left(candidates, number) - 1]
    return None if nearest == number else nearest


def _earlier_first(count: int, links: dict[int, _Link]) -> Iterator[int]:
    """Yield every row after the one that it continues. A cycle of rows is entered at an arbitrary one."""
    seen: set[int] = set()
    for number in range(count):
        chain = []
        while number not in seen:
            seen.add(number)
            chain.append(number)
            number = links[number].earlier if number in links else number
        yield from reversed(chain)
