"""Features of a sentence that do not depend on what its words mean, so a few hundred articles suffice to learn them."""

from collections import Counter
from collections.abc import Sequence
from math import log, log1p

import numpy as np

from rlnlp.tasks.summarization.encoding.words import rough_stem, split_words

CUES = 12

_EXTRA_WORDS = 10  # added to a sentence's length, so that a very short one is not the densest


def sentence_cues(sentences: Sequence[str], max_words: int) -> np.ndarray:
    """Return the features [sentence, CUES], each standardised over the article."""
    if not sentences:
        return np.zeros((0, CUES), np.float16)
    rows = [[word for word in split_words(sentence)[:max_words] if word[0].isalnum()] for sentence in sentences]
    stems = [{rough_stem(word) for word in words if _carries_content(word)} for words in rows]
    spread = Counter(stem for own in stems for stem in own)
    seen: set[str] = set()
    table = []
    for position, (words, own) in enumerate(zip(rows, stems, strict=True)):
        counts = [
            sum(log(spread[stem]) for stem in sorted(own)),  # words that recur in the article
            sum(log(spread[stem]) for stem in sorted(own - seen)),  # those that this sentence introduces
            sum(spread[stem] == 1 for stem in own),
            len(own),
            sum(word[0].isupper() for word in words),
            sum(word[0].isdigit() for word in words),
        ]
        place = [log1p(position), position == 0, position < 3]
        length = [len(words), log1p(len(words)), len(words) < 8]
        table.append([*place, *length, *(count / (len(words) + _EXTRA_WORDS) for count in counts)])
        seen |= own
    cues = np.array(table)
    return ((cues - cues.mean(0)) / (cues.std(0) + 1e-3)).astype(np.float16)


def _carries_content(word: str) -> bool:
    """Guess whether this is a content word. Most English words of up to three letters are not."""
    return len(word) > 3 or word[0].isdigit() or not word.isascii()
