"""What every reader's corpus holds: the context's tokens, the gold span, and what the rewards read."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rlnlp.data.corpus import Axis, Corpus, id_table
from rlnlp.tasks.span_qa.data.cropping import CroppedQuestion
from rlnlp.tasks.span_qa.data.reader import Question
from rlnlp.tasks.span_qa.data.scripts import KOREAN, UNSPACED, script_of
from rlnlp.tasks.span_qa.encoding.scored_words import ScoredWords
from rlnlp.tasks.span_qa.encoding.tokens import Texts
from rlnlp.tasks.span_qa.spans import Spans

_USUAL_REFERENCE_WORDS = 48
_USUAL_SCORED_WORDS = 512
_TOLERATED_UNKNOWN_SHARE = 0.1


class Passages:
    """The questions' texts. Question i is about the distinct context `owners[i]`, and takes its script from it."""

    def __init__(self, questions: Sequence[Question]) -> None:
        distinct = id_table()
        self.questions = questions
        self.owners = np.array([distinct[question.context] - 1 for question in questions])
        self.contexts = Texts(list(distinct), [script_of(context) for context in distinct])
        self.queries = Texts([q.question for q in questions], [self.contexts.scripts[owner] for owner in self.owners])
        self.is_cropped = np.array([isinstance(question, CroppedQuestion) for question in questions])


def encode_answers(
    passages: Passages, tokens: np.ndarray, spans: Spans, inputs: dict[str, tuple[np.ndarray, int]]
) -> Corpus:
    """Encode the contexts' tokens, the gold spans and what the rewards read.

    `tokens` are the bounds of the contexts' tokens. `inputs` has a network's own values for those tokens, each paired
    with its value for the null token.
    """
    contexts, word_ids = passages.contexts, id_table()
    scored = ScoredWords(contexts, tokens, word_ids, spans.longest)
    offsets = tokens - contexts.offsets[contexts.owners(tokens), None]
    own = {"from": offsets[:, 0], "to": offsets[:, 1]} | scored.per_token
    edges = contexts.edges(tokens)
    values = {
        f"context_{key}": (np.insert(array, edges[:-1], null) if spans.abstains else array).astype(np.int32)
        for key, (array, null) in (inputs | {key: (array, 0) for key, array in own.items()}).items()
    }
    references, reference_lengths = _references(passages, word_ids)
    gold, inside_tokens = _gold_spans(passages, tokens, spans)
    axes = {
        "context": Axis.of(np.diff(edges) + spans.abstains, None, **values).shared(passages.owners),
        "reference": references,
        "scored": Axis.of(scored.lengths, _USUAL_SCORED_WORDS, scored_word=scored.words).shared(passages.owners),
    }
    unanswerable = torch.tensor([question.unanswerable for question in passages.questions])
    scripts = Counter(passages.queries.scripts)
    counts = {
        "answers start or end inside a token, so their spans cover it": inside_tokens,
        f"answers are over model.max_answer_tokens={spans.longest}, so only a part can be predicted": int(
            (gold[:, 1] - gold[:, 0] >= spans.longest).sum()
        ),
        "questions are in a script without spaces, and are scored by character": scripts[UNSPACED],
        "questions are in Korean, and are scored by character": scripts[KOREAN],
        "unanswerable questions will be answered: this model was trained on none, so it never abstains": (
            0 if spans.abstains else int(unanswerable.sum())
        ),
    }
    return Corpus(
        axes,
        {"gold": gold, "unanswerable": unanswerable, "reference_lengths": reference_lengths},
        {"fragments": torch.from_numpy(scored.fragments())},
        [f"{count:,} {event}" for event, count in counts.items() if count],
        int(passages.is_cropped.sum()),
    )


def unknown_notes(is_unknown: np.ndarray, setting: str) -> list[str]:
    """Warn if many tokens are unknown. With a vocabulary of the wrong language, nothing else would show the problem."""
    if is_unknown.sum() <= _TOLERATED_UNKNOWN_SHARE * len(is_unknown):
        return []
    return [f"{is_unknown.mean():.0%} of the contexts' tokens are unknown to {setting}. Does it cover their language?"]


def _gold_spans(passages: Passages, tokens: np.ndarray, spans: Spans) -> tuple[Tensor, int]:
    """Return each answer's first and last token [question, 2], and how many answers start or end inside a token."""
    answers = np.array([(question.start, question.end) for question in passages.questions])
    located = answers[:, 0] >= 0
    start, end = (answers + passages.contexts.offsets[passages.owners, None]).T
    edges = passages.contexts.edges(tokens)
    own_first, own_last = edges[passages.owners], edges[passages.owners + 1] - 1
    first = np.searchsorted(tokens[:, 1], start, "right").clip(own_first, own_last)
    last = (np.searchsorted(tokens[:, 0], end) - 1).clip(first, own_last)
    inside = located & ((tokens[first, 0] < start) | (tokens[last, 1] > end))
    gold = np.stack([first, last], 1) - own_first[:, None] + spans.abstains
    return torch.from_numpy(gold * located[:, None]), int(inside.sum())


def _references(passages: Passages, word_ids: defaultdict[str, int]) -> tuple[Axis, Tensor]:
    """Return a slot for each word of each distinct reference, and their lengths [question, reference], -1 if absent."""
    slots, slot_counts, lengths = [], [], []
    for question, script in zip(passages.questions, passages.queries.scripts, strict=True):
        distinct = dict.fromkeys(tuple(script.scored_words(text)) for text in question.references)
        for owner, reference in enumerate(distinct):
            seen: Counter[str] = Counter()
            for position, word in enumerate(reference):
                slots.append((word_ids[word], owner, position, seen[word]))
                seen[word] += 1
        lengths.append([len(reference) for reference in distinct])
        slot_counts.append(sum(lengths[-1]))
    names = ("reference_word", "reference_owner", "reference_position", "reference_repeats")
    values = dict(zip(names, np.array(slots, np.int32).reshape(-1, len(names)).T, strict=True))
    most = max(1, *map(len, lengths))
    padded = torch.tensor([row + [-1] * (most - len(row)) for row in lengths])
    return Axis.of(slot_counts, _USUAL_REFERENCE_WORDS, **values), padded
