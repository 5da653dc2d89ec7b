"""Chooses examples without a seed. Documents are held out by their text, so the file's order does not matter."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from rlnlp.errors import UserError


def normalized(text: str) -> str:
    """Remove the differences that copying introduces: letter case, spacing and Unicode normal forms."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def hash_fraction(text: str) -> float:
    """Hash the normalised text to a number in [0, 1)."""
    return (int.from_bytes(_hash(normalized(text))[:8]) >> 11) / 2**53


def held_out_by_hash(documents: Sequence[str], share: float) -> set[str]:
    """Hold out each document by its own hash, so that adding one moves no other. The share is met only roughly."""
    fractions = {document: hash_fraction(document) for document in dict.fromkeys(documents)}
    ordered = sorted(set(fractions.values()))
    _require_two(len(ordered))
    # Each side gets at least one document.
    last = min(max(share, ordered[0]), ordered[-2])
    return {document for document, number in fractions.items() if number <= last}


def held_out_by_count(documents: Sequence[str], share: float) -> set[str]:
    """Hold out documents in the order of their hashes until the share is met. This suits a corpus that never grows."""
    sizes = Counter(documents)
    _require_two(len(sizes))
    held_out, count = set(), 0
    for document in sorted(sizes, key=_hash)[:-1]:
        if count >= share * len(documents):
            break
        held_out.add(document)
        count += sizes[document]
    return held_out


def evenly_spaced[Item](items: Sequence[Item], count: int) -> list[Item]:
    """That many of the items, from the first to the last, or all of them if there are no more."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(count, len(items))).astype(int)]


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def _require_two(documents: int) -> None:
    if documents < 2:
        raise UserError("The training data is a single document, so none can be held out. Give data.validation=FILE.")
