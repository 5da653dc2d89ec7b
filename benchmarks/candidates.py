"""REFRESH's candidate sets from raw text on one core, by the package or by scoring each subset with a library."""

import os
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from itertools import combinations
from pathlib import Path

import torch
from loops import open_session
from table import Measurement
from timing import peak_bytes

from rlnlp.config.composing import plans_for
from rlnlp.config.registry import find_task
from rlnlp.data.files.records import Record
from rlnlp.metrics.rouge_scores import ROUGE_TYPES, rouge
from rlnlp.tasks.summarization.data.reader import parse_articles
from rlnlp.tasks.summarization.encoding.overlap import overlap_corpus
from rlnlp.training.preparing.targets import find_targets
from rlnlp.training.step.rewards import TaskReward

P, M, K, MAX_SENTENCES = 10, 3, 5, 110
CHECKED = 8
type Extracts = list[list[list[int]]]  # per article, its K best


def with_package(records: list[Record]) -> Extracts:
    articles = parse_articles(records, labelled=True).examples
    corpus = overlap_corpus(articles, MAX_SENTENCES)
    (plan,) = plans_for(["task=refresh"])
    reward = TaskReward(find_task("refresh").task(plan.model, Path()), plan.stages["main"].reward)
    return find_targets(corpus, lambda: articles, reward, {"p": P, "m": M, "k": K})["candidates"].tolist()


def with_library(score_batch: Callable, records: list[Record]) -> Extracts:
    found = []
    for article in parse_articles(records, labelled=True).examples:

        def best(extracts: list[list[int]], count: int, article=article) -> list[list[int]]:
            texts = ["\n".join(article.sentences[number] for number in extract) for extract in extracts]
            scores = score_batch(["\n".join(article.summary)] * len(texts), texts)
            rewards = [sum(score.fmeasure for score in row.values()) for row in scores]
            return [extracts[n] for n in sorted(range(len(texts)), key=lambda n: -rewards[n])[:count]]

        singles = best([[number] for number in range(min(len(article.sentences), MAX_SENTENCES))], P)
        shortlist = sorted(number for (number,) in singles)
        found.append(best([list(subset) for size in range(1, M + 1) for subset in combinations(shortlist, size)], K))
    return found


def best_rewards(records: list[Record], found: Extracts) -> float:
    """The mean reward of the first articles' best candidates, which shows that the contenders did the same job."""
    articles = parse_articles(records, labelled=True).examples
    extracts = [[a.sentences[n] for n in sorted(own[0]) if n >= 0] for a, own in zip(articles, found, strict=False)]
    return sum(sum(rouge(e, a.summary).values()) / 3 for e, a in zip(extracts, articles, strict=True)) / len(articles)


def time_candidates(overrides: list[str], scorer: str, count: int) -> Measurement:
    """`scorer` is `rlnlp` or a library's module. A library keeps nothing between articles, so a few will do."""
    os.environ["RAYON_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    build: Callable[[list[Record]], Extracts] = with_package
    if scorer != "rlnlp":
        library = import_module(f"{scorer}.rouge_scorer").RougeScorer(list(ROUGE_TYPES), use_stemmer=True)
        build = partial(with_library, getattr(library, "score_batch", lambda *pairs: list(map(library.score, *pairs))))
    with open_session(overrides) as session:
        records = [
            Record(article.id, {"article": "\n".join(article.sentences), "highlights": "\n".join(article.summary)})
            for article in session.data.examples("train")[:count]
        ]
    started = time.process_time()
    found = build(records)
    seconds = time.process_time() - started
    notes = [f"{len(records):,} articles", f"best reward {best_rewards(records[:CHECKED], found):.6f}"]
    return Measurement([seconds], peak_bytes(), len(records), notes=notes)
