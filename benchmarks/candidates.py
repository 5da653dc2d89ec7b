"""REFRESH's candidate sets from raw text on one core, beside scoring each subset with a ROUGE library.

pip install -e '.[peers]'
python benchmarks/candidates.py ARTICLES.jsonl
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from itertools import combinations, islice
from pathlib import Path

import torch

from rlnlp.cli.composing import plans_for
from rlnlp.data.files import Record, read_records
from rlnlp.metrics.rouge_scores import ROUGE_TYPES, rouge
from rlnlp.tasks import find_task
from rlnlp.tasks.summarization.overlap import overlap_corpus
from rlnlp.tasks.summarization.reader import parse_articles
from rlnlp.training.rewards import StageReward
from rlnlp.training.targets import find_targets

P, M, K, MAX_SENTENCES = 10, 3, 5, 110
Extracts = list[list[list[int]]]  # per article, its K best


def with_package(records: list[Record]) -> Extracts:
    articles = parse_articles(records, labelled=True).examples
    corpus = overlap_corpus(articles, MAX_SENTENCES)
    (plan,) = plans_for(["task=refresh"])
    reward = StageReward(find_task("refresh").task(plan.model, Path()), plan.stages["main"])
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--articles", type=int, default=20_000)
    options = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    from rouge_score.rouge_scorer import RougeScorer
    from rouge_score_rs.rouge_scorer import RougeScorer as RustScorer

    records = list(islice(read_records(options.file), options.articles))
    python, rust = (scorer(list(ROUGE_TYPES), use_stemmer=True) for scorer in (RougeScorer, RustScorer))
    # The libraries keep nothing between articles, so a sample gives their rate. The package starts cold.
    contenders = {
        "rlnlp": (with_package, records),
        "rouge-score-rs": (partial(with_library, rust.score_batch), records[:2000]),
        "rouge-score": (partial(with_library, lambda *pairs: list(map(python.score, *pairs))), records[:30]),
    }
    print("| Scorer | Articles | Articles/s | rlnlp is | Best reward, first 30 |\n" + "|---" * 5 + "|")
    ours = None
    for name, (build, own) in contenders.items():
        started = time.process_time()
        found = build(own)
        rate = len(own) / (time.process_time() - started)
        ours = ours or rate
        print(f"| {name} | {len(own):,} | {rate:,.1f} | {ours / rate:.1f}x | {best_rewards(own[:30], found):.6f} |")


if __name__ == "__main__":
    main()
