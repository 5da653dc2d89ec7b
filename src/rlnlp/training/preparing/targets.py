"""Training targets that are found with the reward, such as REFRESH's candidate extracts. They are cached."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rlnlp.data.buckets import Buckets
from rlnlp.data.cache import Cache, code_digest
from rlnlp.data.corpus import Corpus
from rlnlp.data.progress_bar import progress_bar
from rlnlp.jobs.inputs import hashes_of
from rlnlp.plugins import own_code
from rlnlp.runs.identity import code_identity
from rlnlp.runs.plan import Plan, Stage
from rlnlp.training.preparing.prepare import Prepared
from rlnlp.training.rewards import StageReward
from rlnlp.training.schedule import reseed
from rlnlp.training.task import Task

_ROWS_AT_ONCE = 64


def training_corpus(plan: Plan, stage: Stage, task: Task, prepared: Prepared) -> Corpus:
    corpus, settings = prepared.corpus("train"), task.target_settings(stage)
    if settings is None:
        return corpus
    reward = StageReward(task, stage)
    examples = cache(partial(prepared.examples, "train", task))
    key = {
        "data": prepared.path.name,
        "settings": settings,
        "reward": reward.settings.model_dump(),
        "code": code_digest("rlnlp.core", __name__),
    }
    if name := reward.settings.function:
        # A first batch makes the reward open its files, and shows a change in anything else that it depends on.
        reseed(torch.device("cpu"), "targets")
        first = next(_in_batches(corpus, examples, reward, settings))[1]
        key["first_batch"] = {column: part.tolist() for column, part in first.items()}
        key["own_code"] = code_identity(hashes_of(own_code.files_of("reward", name)))

    def build(folder: Path) -> None:
        torch.save(find_targets(corpus, examples, reward, settings), folder / "targets.pt")

    entry = Cache(Path(plan.runtime.cache_dir).expanduser()).entry("targets", key, build)
    return replace(corpus, columns=corpus.columns | torch.load(entry / "targets.pt", weights_only=True))


def find_targets(
    corpus: Corpus, examples: Callable[[], Sequence[Any]], reward: StageReward, settings: dict[str, Any]
) -> dict[str, Tensor]:
    columns: dict[str, Tensor] = {}
    with progress_bar("candidates", len(corpus), "example", delay=1) as bar:
        for rows, found in _in_batches(corpus, examples, reward, settings):
            columns = columns or {name: part.new_empty(len(corpus), *part.shape[1:]) for name, part in found.items()}
            for name, part in found.items():
                columns[name][rows] = part
            bar.update(len(rows))
    return columns


def _in_batches(
    corpus: Corpus, examples: Callable[[], Sequence[Any]], reward: StageReward, settings: dict[str, Any]
) -> Iterator[tuple[Tensor, dict[str, Tensor]]]:
    def examples_in(rows: Tensor) -> list[Any]:
        return [examples()[row] for row in rows.tolist()]

    for numbers, widths in Buckets(corpus).in_order(_ROWS_AT_ONCE):
        rows = torch.from_numpy(numbers)
        batch = corpus.batch(rows, widths)
        yield rows, reward.task.targets(batch, reward(batch, partial(examples_in, rows)), **settings)
