"""The reported scores: those of the model, and those of LEAD and the oracle on the same articles."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from scipy.special import stdtrit

from rlnlp.data.buckets import Buckets
from rlnlp.metrics.rouge_scores import ROUGE_TYPES, TokenizerChoice, rouge, rouge_l
from rlnlp.tasks.summarization import rewards
from rlnlp.tasks.summarization.data.reader import Article
from rlnlp.tasks.summarization.encoding.overlap import overlap_corpus

_NAMES = (*ROUGE_TYPES, "rougeL", "rouge")
_POSITION_BINS = {1: "1", 2: "2", 3: "3", 4: "4-5", 6: "6-10", 11: "11-20", 21: "21+"}  # by first position


class Scorer:
    """Scores extracts with ROUGE, and remembers the scores of LEAD and the oracle for each article."""

    def __init__(self, sentences: int, max_sentences: int, tokenizer: TokenizerChoice = "auto") -> None:
        self.sentences, self.max_sentences, self.tokenizer = sentences, max_sentences, tokenizer
        self._lead_and_oracle: dict[Article, np.ndarray] = {}  # they are the same at every validation

    def __call__(self, extracts: Sequence[Sequence[int]], articles: Sequence[Article]) -> dict[str, float]:
        self._score_lead_and_oracle([article for article in articles if article not in self._lead_and_oracle])
        model = np.array([self._scores(*pair) for pair in zip(extracts, articles, strict=True)])
        lead, oracle = np.stack([self._lead_and_oracle[article] for article in articles], 1)
        scores = {
            prefix + name: value
            for prefix, system in {"": model, "lead/": lead, "oracle/": oracle}.items()
            for name, value in zip(_NAMES, system.mean(0).tolist(), strict=True)
        }
        return scores | _paired_interval(model[:, -1] - lead[:, -1]) | _positions(extracts)

    def _score_lead_and_oracle(self, articles: list[Article]) -> None:
        if not articles:
            return
        corpus = overlap_corpus(articles, self.max_sentences, self.tokenizer)
        for indices, widths in Buckets(corpus).in_order(64):
            batch = corpus.batch(torch.from_numpy(indices), widths)
            found = rewards.find_candidates(batch, partial(rewards.rouge, batch), rewards.SHORTLIST, self.sentences, 1)
            for number, (best,) in zip(indices, found["candidates"].tolist(), strict=True):
                article = articles[number]
                lead = range(min(self.sentences, len(article.sentences)))
                self._lead_and_oracle[article] = np.array(
                    [self._scores(each, article) for each in (lead, in_order(best))]
                )

    def _scores(self, extract: Sequence[int], article: Article) -> list[float]:
        """Return the percentages in `_NAMES`.

        Each metric takes its best reference, and the mean omits plain ROUGE-L.
        """
        sentences, tokenizer = [article.sentences[n] for n in extract], article.tokenizer(self.tokenizer)
        by_reference = [
            (*rouge(sentences, reference, tokenizer).values(), rouge_l(sentences, reference, tokenizer))
            for reference in article.references
        ]
        *scores, plain = (100 * max(measure) for measure in zip(*by_reference, strict=True))
        return [*scores, plain, sum(scores) / len(scores)]


def in_order(extract: Sequence[int]) -> list[int]:
    return sorted(number for number in extract if number >= 0)


def _paired_interval(differences: np.ndarray) -> dict[str, float]:
    """A 95% t interval over articles. It says nothing of the variation between seeds."""
    mean, count = float(differences.mean()), len(differences)
    if count < 2:
        return {"over_lead": mean}
    margin = float(stdtrit(count - 1, 0.975) * differences.std(ddof=1) / count**0.5)
    return {"over_lead": mean, "over_lead/low": mean - margin, "over_lead/high": mean + margin}


def _positions(extracts: Sequence[Sequence[int]]) -> dict[str, float]:
    """The percentage of chosen sentences in each range of positions, and their number per summary."""
    bins = Counter(bisect_right(list(_POSITION_BINS), number + 1) - 1 for extract in extracts for number in extract)
    shares = {
        f"position/{name}": 100 * bins[n] / max(1, bins.total()) for n, name in enumerate(_POSITION_BINS.values())
    }
    return shares | {"sentences": bins.total() / len(extracts)}
