"""The perplexity of the human replies."""

import math
from collections.abc import Sequence

import torch

from rlnlp.data.buckets import Buckets
from rlnlp.data.corpus import Batch, Corpus
from rlnlp.nn.generation.language_model import LanguageModel
from rlnlp.nn.generation.text import Text
from rlnlp.tasks.dialogue.data.tokens import situation, turn
from rlnlp.tasks.dialogue.models.situation import Situation

PAIRS_AT_ONCE = 512


@torch.no_grad()
def perplexity(model: LanguageModel, corpus: Corpus) -> float:
    """The perplexity of the replies per token, the end token included."""
    device = next(model.parameters()).device
    corpus = corpus.to(device)
    rows = Buckets(corpus).in_order(PAIRS_AT_ONCE)
    batches = (corpus.batch(torch.from_numpy(indices).to(device), widths) for indices, widths in rows)
    return perplexity_of([negative_log_likelihood(model, batch) for batch in batches])


def negative_log_likelihood(model: LanguageModel, batch: Batch, backward: bool = False) -> tuple[float, int]:
    """Return the summed loss and the token count of the replies or, if `backward`, of the turns that they answer."""
    source, target = supervised_pair(situation(batch), turn(batch, "reply"), backward)
    return -model.score(source, target).sum().item(), int(target.mask.sum())


def perplexity_of(batches: Sequence[tuple[float, int]]) -> float:
    total, count = map(sum, zip(*batches, strict=True))
    return math.exp(min(total / count, 700))


def supervised_pair(before: Situation, answer: Text, backward: bool) -> tuple[Text, Text]:
    return (answer, before.last) if backward else (before.source(), answer)
