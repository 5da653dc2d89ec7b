"""Keep the conversations that are scored apart from those that are trained on."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from rlnlp.data.files.records import Reading
from rlnlp.errors import UserError
from rlnlp.tasks.dialogue.data.conversations import Conversation, no_replies

MAX_BLOCK_TURNS = 5000  # a few films' worth
MIN_BLOCK_TURNS = 10
BLOCKS = 50
BLOCKS_NOTE = "blocks of turns were held out, as there are too few films or conversations"

_NOT_WORDS = re.compile(r"\W+")


def hold_out(reading: Reading[Conversation], shares: dict[str, float], name: str) -> dict[str, Reading[Conversation]]:
    """Split by source, in the order of the sources' hashes, so that neither the seed nor the file's order matters."""
    conversations, notes = reading
    if not (sizes := _sizes(conversations)):
        raise no_replies(name)
    if is_too_coarse(sizes, shares):
        conversations, notes = _blocks(conversations), [*notes, BLOCKS_NOTE]
        sizes = _sizes(conversations)
    if len(sizes) <= len(shares):
        raise UserError(
            f"{name} is too short to hold any of it out. Give more data, or data.{next(iter(shares))}=FILE."
        )
    total = sizes.total()
    waiting = sorted(sizes, key=lambda source: hashlib.sha256(source.encode()).digest(), reverse=True)
    waiting.remove(max(waiting, key=sizes.__getitem__))  # the largest could be most of the data
    side: dict[str, str] = {}
    for done, (split, share) in enumerate(shares.items(), start=1):
        count = 0
        while count < share * total and len(waiting) > len(shares) - done:
            side[source := waiting.pop()] = split
            count += sizes[source]
    splits: dict[str, Reading[Conversation]] = {"train": Reading([], notes)}
    splits |= {split: Reading([], []) for split in shares}
    for conversation in conversations:
        splits[side.get(conversation.source, "train")].examples.append(conversation)
    return splits


def without_copies(train: list[Conversation], held_out: Iterable[Conversation]) -> list[Conversation]:
    """Drop the conversations that are also held out. Copies may differ in case, spacing and punctuation."""
    held_out = list(held_out)
    lengths = {len(conversation.turns) for conversation in held_out}
    wordings = set(map(_wording, held_out))
    return [kept for kept in train if len(kept.turns) not in lengths or _wording(kept) not in wordings]


def is_too_coarse(sizes: Counter[str], shares: dict[str, float]) -> bool:
    """Whether the shares cannot be met without cutting into the largest source."""
    return len(sizes) <= len(shares) or 1 - max(sizes.values()) / sizes.total() < sum(shares.values())


def reply_counts(conversations: list[Conversation], keys: Iterable[str]) -> Counter[str]:
    """The number of replies under each key that has any."""
    sizes: Counter[str] = Counter()
    for conversation, key in zip(conversations, keys, strict=True):
        pairs = pairwise(conversation.turns[max(conversation.history - 1, 0) :])
        sizes[key] += sum(1 for message, reply in pairs if message and reply)
    return +sizes


def _wording(conversation: Conversation) -> tuple[str, ...]:
    return tuple(_NOT_WORDS.sub("", turn).casefold() or turn for turn in conversation.turns)


def _sizes(conversations: list[Conversation]) -> Counter[str]:
    return reply_counts(conversations, (conversation.source for conversation in conversations))


def _blocks(conversations: list[Conversation]) -> list[Conversation]:
    """Make each block of turns a source of its own. Only conversations that are longer than a block are cut."""
    total = sum(len(conversation.turns) for conversation in conversations)
    size = min(MAX_BLOCK_TURNS, max(MIN_BLOCK_TURNS, total // BLOCKS))
    pieces, position = [], 0
    for identifier, _, turns, _, history in conversations:
        for part, start in enumerate(range(0, len(turns), size), start=1):
            piece, source = turns[start : start + size], f"block {position // size + 1}"
            pieces.append(Conversation(f"{identifier}/{part}", source, piece, history=max(history - start, 0)))
            position += len(piece)
    return pieces
