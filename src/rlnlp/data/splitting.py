"""Holding documents out of training by their text, so that neither the seed nor a file's order has a say."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Sequence

from rlnlp.errors import UserError


def normalized(text: str) -> str:
    """Text without the differences that copying makes: letter case, spacing and Unicode's forms."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def hash_fraction(text: str) -> float:
    """A number in [0, 1) that looks random, and depends on the normalised text alone."""
    return (int.from_bytes(_hash(normalized(text))[:8]) >> 11) / 2**53


def held_out_by_hash(documents: Sequence[str], share: float) -> set[str]:
    """Each document is held out or not by itself, so adding one moves no other. The share is met only roughly."""
    fractions = {document: hash_fraction(document) for document in dict.fromkeys(documents)}
    ordered = sorted(set(fractions.values()))
    _require_two(len(ordered))
    # However few the documents, each side gets one.
    last = min(max(share, ordered[0]), ordered[-2])
    return {document for document, number in fractions.items() if number <= last}


def held_out_by_count(documents: Sequence[str], share: float) -> set[str]:
    """For a corpus that never grows: documents in the order of their hashes, until they hold the share."""
    sizes = Counter(documents)
    _require_two(len(sizes))
    held_out, count = set(), 0
    for document in sorted(sizes, key=_hash)[:-1]:
        if count >= share * len(documents):
            break
        held_out.add(document)
        count += sizes[document]
    return held_out


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def _require_two(documents: int) -> None:
    if documents < 2:
        raise UserError("The training data is a single document, so none can be held out. Give data.validation=FILE.")
