"""Counts the matches between each sentence and the reference, from which ROUGE follows for any extract.

A text is its stem ids end to end, with the offsets at which its sentences end. A *slot* is one reference word.
"""

import numpy as np
from numba import njit

_MAX_COUNT = np.iinfo(np.int16).max


@njit(cache=True, nogil=True)
def describe_slots(reference: np.ndarray) -> np.ndarray:
    """Return [slot, 4]: its word, the next word or -1, and how often that word and that bigram occurred earlier."""
    slots = np.zeros((len(reference), 4), np.int32)
    slots[:, 0] = reference
    slots[:, 1] = -1
    slots[:-1, 1] = reference[1:]
    for slot in range(len(reference)):
        for earlier in range(slot):
            if reference[earlier] == reference[slot]:
                slots[slot, 2] += 1
                slots[slot, 3] += slots[earlier, 1] == slots[slot, 1]
    return slots


@njit(cache=True, nogil=True)
def match_sentences(
    words: np.ndarray, ends: np.ndarray, reference: np.ndarray, reference_ends: np.ndarray
) -> np.ndarray:
    """One row for each sentence and slot that share a word.

    It holds the sentence, the slot, the sentence's counts of the slot's word and bigram, and whether the slot lies on
    the sentence's longest common subsequence with the slot's own sentence.
    """
    rows = [(0, 0, 0, 0, 0)]  # Numba cannot make an array of an empty list
    begin = 0
    for number, end in enumerate(ends):
        sentence, begin = words[begin:end], end
        on_subsequence = np.zeros(len(reference), np.int64)
        first = 0
        for last in reference_ends:
            _mark_subsequence(reference[first:last], sentence, on_subsequence[first:last])
            first = last
        for slot in range(len(reference)):
            unigrams = bigrams = 0
            for at in range(len(sentence)):
                if sentence[at] == reference[slot]:
                    unigrams += 1
                    if at + 1 < len(sentence) and slot + 1 < len(reference):
                        bigrams += sentence[at + 1] == reference[slot + 1]
            if unigrams:
                rows.append((number, slot, min(unigrams, _MAX_COUNT), min(bigrams, _MAX_COUNT), on_subsequence[slot]))
    return np.array(rows, np.int16)[1:]


@njit(cache=True, nogil=True)
def _mark_subsequence(reference: np.ndarray, sentence: np.ndarray, marks: np.ndarray) -> None:
    """Mark a longest common subsequence.

    Among ties it must pick the one that `rouge-score` does, or the union differs.
    """
    lengths = np.zeros((len(reference) + 1, len(sentence) + 1), np.int16)
    for row in range(len(reference)):
        for column in range(len(sentence)):
            skipping = max(lengths[row, column + 1], lengths[row + 1, column])
            lengths[row + 1, column + 1] = max(skipping, lengths[row, column] + (reference[row] == sentence[column]))
    row, column = len(reference), len(sentence)
    while lengths[row, column]:
        if reference[row - 1] == sentence[column - 1]:
            marks[row - 1] = 1
            row, column = row - 1, column - 1
        elif lengths[row, column - 1] > lengths[row - 1, column]:
            column -= 1
        else:
            row -= 1
