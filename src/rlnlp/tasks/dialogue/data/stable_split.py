"""Hold conversations out by how they open, so that neither ids, nor order, nor added rows decide their split."""

import zlib
from collections import Counter
from itertools import pairwise

from rlnlp.data.files.records import Reading
from rlnlp.data.splitting import hash_fraction, held_out_by_hash
from rlnlp.metrics.dialogue import words
from rlnlp.tasks.dialogue.data.conversations import Conversation
from rlnlp.tasks.dialogue.data.holding_out import BLOCKS, BLOCKS_NOTE, hold_out, is_too_coarse, reply_counts

MAX_GREETING_WORDS = 4
MAX_OPENING_TURNS = 20
# An opening that exceeds both this share and this count of conversations is too common to identify them.
FORMULA_SHARE, FORMULA_COUNT = 0.1, 10
# Each size is a multiple of the next, so a file that grows into a larger size keeps some of its cuts.
BLOCK_TURNS = (4096, 512, 64, 8)


def hold_out_stably(
    reading: Reading[Conversation], shares: dict[str, float], name: str
) -> dict[str, Reading[Conversation]]:
    conversations, notes = reading
    keys = _keys(conversations)
    if is_too_coarse(sizes := reply_counts(conversations, keys), shares):
        conversations, notes = _blocks(conversations), [*notes, BLOCKS_NOTE]
        sizes = reply_counts(conversations, keys := _keys(conversations))
    if len(sizes) <= len(shares):  # a few lines, or many copies of them
        return hold_out(reading, shares, name)
    side: dict[str, str] = {}
    ((largest, most),) = sizes.most_common(1)
    so_far = 0.0
    for split, share in shares.items():
        so_far += share
        waiting = [key for key in sizes if key not in side]
        held_out = held_out_by_hash(waiting, so_far)
        if largest in held_out and 2 * most > sizes.total():  # most of the data stays in training
            held_out = held_out - {largest} or {min(set(waiting) - {largest}, key=hash_fraction)}
        side |= dict.fromkeys(held_out, split)
    splits = {split: Reading[Conversation]([], notes if split == "train" else []) for split in ("train", *shares)}
    for conversation, key in zip(conversations, keys, strict=True):
        splits[side.get(key, "train")].examples.append(conversation)
    return splits


def _keys(conversations: list[Conversation]) -> list[str]:
    """Return the key that decides each conversation's split: its film or group, or else its source's first turns."""
    unnamed: dict[str, list[str]] = {}
    for conversation in conversations:
        if not conversation.group:
            unnamed.setdefault(conversation.source, conversation.turns)
    openings = _openings(unnamed)
    return [conversation.group or openings[conversation.source] for conversation in conversations]


def _openings(talks: dict[str, list[str]]) -> dict[str, str]:
    """Return each source's opening. It is the first turn, extended while it is only a greeting or is too common."""
    lengths = {
        source: 1 if turns and len(words(turns[0])) > MAX_GREETING_WORDS else 2 for source, turns in talks.items()
    }
    openings: dict[str, str] = {}
    for _ in range(MAX_OPENING_TURNS):
        openings |= {source: _wording(talks[source][:length]) for source, length in lengths.items()}
        counts = Counter(openings[source] for source in lengths)
        lengths = {
            source: length + 1
            for source, length in lengths.items()
            if counts[openings[source]] > max(FORMULA_COUNT, FORMULA_SHARE * len(talks))
        }
    return openings


def _wording(turns: list[str]) -> str:
    return "/".join("".join(words(turn)) or turn for turn in turns)


def _blocks(conversations: list[Conversation]) -> list[Conversation]:
    """Cut the turns into blocks, each a source of its own. The text decides the cuts, so an added line moves none."""
    total = sum(len(conversation.turns) for conversation in conversations)
    size = next((size for size in BLOCK_TURNS if total >= BLOCKS * size), BLOCK_TURNS[-1])
    pieces = []
    for conversation in conversations:
        turns = conversation.turns
        pairs = enumerate(pairwise(turns), start=1) if len(turns) > size else ()
        cuts = [place for place, pair in pairs if zlib.crc32("\n".join(pair).encode()) % size == 0]
        for part, (start, stop) in enumerate(pairwise([0, *cuts, len(turns)]), start=1):
            identifier, history = f"{conversation.id}/{part}", max(conversation.history - start, 0)
            pieces.append(Conversation(identifier, identifier, turns[start:stop], history=history))
    return pieces
