"""A user's file, however it cuts its conversations into rows, is counted once and split by conversation."""

import json
import random
from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlnlp.data.files.records import Reading, as_record
from rlnlp.tasks.dialogue.data.continuations import join_rows
from rlnlp.tasks.dialogue.data.conversations import Conversation
from rlnlp.tasks.dialogue.data.corpora import read_splits
from rlnlp.tasks.dialogue.data.reader import read_exchanges
from rlnlp.tasks.dialogue.data.settings import DATA

TALKS = [[f"Talk {talk} has come to turn {turn}." for turn in range(3 + talk % 5)] for talk in range(60)]
ROWS = {
    "each reply with its history": lambda turns: [turns[:end] for end in range(2, len(turns) + 1)],
    "every other reply": lambda turns: [turns[:end] for end in range(2, len(turns) + 2, 2)],
    "windows that grow": lambda turns: [turns[max(end - 3, 0) : end] for end in range(2, len(turns) + 1)],
    "windows of one size": lambda turns: [turns[start : start + 3] for start in range(len(turns) - 2)],
    "windows that shrink": lambda turns: [turns[start : start + 4] for start in range(len(turns) - 1)],
    "windows in steps of two": lambda turns: [turns[start : start + 4] for start in range(0, len(turns) - 2, 2)],
}


@pytest.fixture
def split(tmp_path):
    """Rows -> how often each split has each exchange."""

    def read(rows, name="files", **more):
        path = tmp_path / "rows.jsonl"
        path.write_text("\n".join(json.dumps(row if isinstance(row, dict) else {"turns": row}) for row in rows))
        data = DATA[name].checked({"name": name, "train": str(path), "stable_split": True, **more})
        return {side: counts(reading) for side, reading in read_splits(data, {"train": path}).items()}

    return read


def counts(reading):
    return Counter((*exchange.turns, exchange.reply) for exchange in reading.examples)


def rows_of(talks, layout="each reply with its history"):
    return [row for turns in talks for row in ROWS[layout](turns)]


def share(splits):
    return splits["validation"].total() / sum(side.total() for side in splits.values())


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("layout", ROWS)
def test_overlapping_rows_are_split_as_their_whole_conversations_are(split, layout, shuffled):
    rows = rows_of(TALKS, layout)
    if shuffled:
        random.Random(0).shuffle(rows)
    whole = split(TALKS)
    assert split(rows) == split([{"id": number, "turns": row} for number, row in enumerate(rows)]) == whole
    train, validation = ({turn for exchange in side for turn in exchange} for side in whole.values())
    assert not train & validation
    assert 0.03 < share(whole) < 0.25


def test_history_and_reply_may_be_fields_of_their_own(split):
    assert split([{"history": row[:-1], "response": row[-1]} for row in rows_of(TALKS)]) == split(TALKS)


@pytest.mark.parametrize("layout", ["each reply with its history", "windows of one size"])
def test_several_replies_to_one_history_stay_together_and_count_it_once(split, layout):
    others = [[*row[:-1], f"Or else: {row[-1]}"] for row in rows_of(TALKS, layout)]
    splits = split(rows_of(TALKS, layout) + others)
    assert set((splits["train"] + splits["validation"]).values()) == {1}
    for side, whole in zip(splits.values(), split(TALKS).values(), strict=True):
        assert {(*exchange[:-1], exchange[-1].removeprefix("Or else: ")) for exchange in side} == set(whole)


def test_a_file_that_is_only_scored_counts_each_exchange_once_too():
    reading = read_exchanges([as_record("", {"turns": row}) for row in rows_of(TALKS[2:3])], labelled=True)
    assert [exchange.reply for exchange in reading.examples] == TALKS[2][1:]
    assert reading.notes == ["3 rows repeat turns of others, which were counted once"]


@pytest.mark.parametrize("layout", ["each reply with its history", "windows that grow"])
def test_an_added_row_moves_no_other(split, layout):
    rows = rows_of(TALKS, layout)
    before = split(rows)
    added = [[f"Is {number} a new conversation?", "It is."] for number in range(30)]
    added += [ROWS[layout]([*turns, "One more thing."])[-1] for turns in TALKS]
    for count in (1, 30, 90):
        after = split(added[:count] + rows)
        assert all(after[side] >= before[side] for side in before)


@pytest.mark.parametrize("formula", [["Hi."], ["Welcome to our shop, how may I help?", "I have a question.", "Go on."]])
def test_conversations_that_all_open_alike_are_still_told_apart(split, formula):
    splits = split(rows_of([[*formula, *turns] for turns in TALKS]))
    assert splits == split([[*formula, *turns] for turns in TALKS])
    train, validation = ({turn for exchange in side for turn in exchange} for side in splits.values())
    assert train & validation == set(formula)
    assert 0.03 < share(splits) < 0.25


def test_a_conversation_id_keeps_rows_together_that_share_no_exchange(split):
    rows = [
        {"conversation_id": number, "message": message, "reply": reply}
        for number, turns in enumerate(TALKS)
        for message, reply in pairwise(turns)
    ]
    train, validation = ({turn for exchange in side for turn in exchange} for side in split(rows).values())
    assert validation
    assert not train & validation


def test_a_line_added_to_one_long_conversation_moves_no_other(split):
    lines = [f"This is line number {number}." for number in range(600)]
    before, after = split([lines]), split([[*lines[:5], "An afterthought.", *lines[5:]]])
    assert 0.03 < share(before) < 0.25
    assert all((before[side] - after[side]).total() <= 2 for side in before)
    assert split(ROWS["windows that grow"](lines)) == before


@pytest.mark.parametrize("largest", range(4))
def test_a_film_that_is_most_of_the_data_is_trained_on(split, largest):
    rows = [{"film": number % 4 if number < 30 else largest, "turns": turns} for number, turns in enumerate(TALKS)]
    assert 0 < share(split(rows)) < 0.5


def test_films_can_be_held_out_for_a_test_too(split):
    rows = [{"film": number, "turns": turns} for number, turns in enumerate(TALKS)]
    splits = split(rows, "cornell", validation_share=0.2, test_share=0.2)
    assert all(0.1 < splits[side].total() / splits["train"].total() < 0.7 for side in ("validation", "test"))


def test_a_few_accidental_overlaps_leave_a_corpus_as_it_is():
    talks = [[f"{number}?", f"{number}!"] for number in range(200)] + [["0?", "0!", "Again."]]
    reading = Reading([Conversation(str(number), str(number), turns) for number, turns in enumerate(talks)], [])
    assert join_rows(reading) == reading


@settings(deadline=None)
@given(st.lists(st.lists(st.sampled_from("ab"), min_size=2, max_size=5), min_size=1, max_size=6))
def test_joining_neither_loses_nor_invents_a_reply(rows):
    reading = read_exchanges([as_record("", {"turns": row}) for row in rows], labelled=True)
    expected = {
        tuple(row[start : start + size]) for row in rows for size in (2, 3) for start in range(len(row) - size + 1)
    }
    found = set(counts(reading))
    assert found <= expected
    assert {each for each in found if len(each) == 3} == {each for each in expected if len(each) == 3}
    assert len({exchange.id for exchange in reading.examples}) == len(reading.examples)
