"""From a plan's data settings to encoded splits in the cache."""

import hashlib
import sys
from collections import Counter
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from rlnlp.data.cache import Cache, code_digest, digest
from rlnlp.data.corpus import Corpus
from rlnlp.data.examples import load_examples, paused_collector, save_examples
from rlnlp.data.files import Reading, fingerprint
from rlnlp.errors import UserError
from rlnlp.runs.atomic import read_json, write_json
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import SPLITS, DataSettings, DemoData, FileData, Plan
from rlnlp.training.spec import TaskSpec
from rlnlp.training.task import Chosen, Task


@dataclass(frozen=True)
class Prepared:
    path: Path

    @property
    def assets(self) -> Path:
        return self.path / "model"

    def summary(self) -> dict[str, Any]:
        """`examples` and `data` (counts and fingerprints, by split), `assets` (a fingerprint), `chosen`, `notes`."""
        return read_json(self.path / "summary.json")

    def model_settings(self, plan: Plan) -> dict[str, Any]:
        return plan.model | self.summary()["chosen"]

    def corpus(self, split: str) -> Corpus:
        return Corpus.load(self.path / f"{split}.pt")

    def examples(self, split: str, task: Task) -> list[Any]:
        return load_examples(self.path / f"{split}.examples", task.example_class)


def prepare(plan: Plan, spec: TaskSpec) -> Prepared:
    cache = Cache(Path(plan.runtime.cache_dir).expanduser())
    data = spec.data_settings(plan.data)
    task = spec.task(plan.model, Path())
    paths = task.locate(data, cache) if isinstance(data, FileData) else {}
    source = RunFolder.open(plan.init_from) if plan.init_from else None
    earlier = spec.model_settings(source.model_settings()).encoding() if source else {}
    key = {
        "task": plan.task,
        "files": {name: fingerprint(path) for name, path in paths.items()},
        "data": data.model_dump(mode="json", exclude={"name", "downloads", *SPLITS, *paths}),
        "limit": plan.limit.examples,
        "encoding": task.settings.encoding(),
        "earlier": earlier,
        "assets": _tree_fingerprint(source.model) if source else task.identify_assets(),
        "code": code_digest("rlnlp.data", "rlnlp.metrics", "rlnlp.nn", __name__, _home_of(task)),
    }

    @paused_collector()
    def build(folder: Path) -> None:
        task = spec.task(plan.model, Prepared(folder).assets, accelerator=plan.trainer.accelerator)
        splits = _read(task, data, paths, plan.limit.examples)
        train = splits["train"].examples
        chosen = task.choose_settings(train, earlier)
        task.settings = spec.model_settings(plan.model | chosen.settings)
        task.folder.mkdir()
        if source:
            task.inherit_assets(source.model, train)
        else:
            task.save_assets(train, cache)
        assets = task.identify_assets() if chosen.settings and not source else key["assets"]
        _write(task, splits, folder, digest({"assets": assets}), chosen)

    return Prepared(cache.entry("prepared", key, build))


def split_by_document(task: Task, examples: list[Any], share: float) -> tuple[list[Any], list[Any]]:
    """Training and validation examples. The split depends on the documents alone, not on the seed or their order."""
    documents = [task.document(example) for example in examples]
    sizes = Counter(documents)
    if len(sizes) < 2:
        raise UserError("The training data is a single document, so none can be held out. Give data.validation=FILE.")
    held_out, count = set(), 0
    for document in sorted(sizes, key=lambda text: hashlib.sha256(text.encode()).digest())[:-1]:
        if count >= share * len(examples):
            break
        held_out.add(document)
        count += sizes[document]
    sides: tuple[list[Any], list[Any]] = ([], [])
    for example, document in zip(examples, documents, strict=True):
        sides[document in held_out].append(example)
    return sides


def _read(task: Task, data: DataSettings, paths: dict[str, Path], limit: int | None) -> dict[str, Reading]:
    if isinstance(data, DemoData):
        counts = {split: getattr(data, f"{split}_examples") for split in SPLITS}
        splits = {split: Reading(task.demo(n, SPLITS.index(split)), []) for split, n in counts.items() if n}
    else:
        assert isinstance(data, FileData)
        splits = task.read_splits(data, paths)
        _note_overlaps(task, splits)
        if "validation" not in splits:
            train, validation = split_by_document(task, splits["train"].examples, data.validation_share)
            splits |= {"train": Reading(train, splits["train"].notes), "validation": Reading(validation, [])}
    train, notes = task.trainable(splits["train"].examples[:limit])
    splits["train"] = Reading(train, splits["train"].notes + notes)
    if not train:
        raise UserError(f"No example is left to train on: {'; '.join(splits['train'].notes)}.")
    return {split: Reading(splits[split].examples[:limit], splits[split].notes) for split in SPLITS if split in splits}


def _note_overlaps(task: Task, splits: dict[str, Reading]) -> None:
    """Examples are compared by what they say, so that neither their order nor their ids can hide a reused file."""

    def content_of(example: Any) -> int:
        return hash((task.document(example), task.prompt(example), repr(task.references(example))))

    contents = {split: list(map(content_of, reading.examples)) for split, reading in splits.items()}
    for earlier, later in combinations([split for split in SPLITS if split in splits], 2):
        seen = set(contents[earlier])
        if earlier == "train" and sorted(contents[earlier]) == sorted(contents[later]):
            raise UserError(f"data.{later} holds the same examples as data.train, so its score would mean nothing.")
        if shared := sum(content in seen for content in contents[later]):
            note = f"{shared:,} of {len(contents[later]):,} examples are also in the {earlier} split"
            splits[later] = Reading(splits[later].examples, [*splits[later].notes, note])


def _write(task: Task, splits: dict[str, Reading], folder: Path, assets: str, chosen: Chosen) -> None:
    summary: dict[str, Any] = {"examples": {}, "data": {}, "assets": assets}
    summary |= {"chosen": chosen.settings, "notes": list(chosen.notes)}
    for split, (examples, notes) in splits.items():
        corpus = task.encode(examples)
        corpus.save(folder / f"{split}.pt")
        summary["examples"][split] = len(examples)
        summary["data"][split] = save_examples(folder / f"{split}.examples", task.example_class, examples)
        summary["notes"] += [f"{split}: {note}" for note in notes + corpus.notes]
    write_json(folder / "summary.json", summary)


def _home_of(task: Task) -> str:
    """The task's package or, if it is not in a regular one, its one file."""
    module = type(task).__module__
    package = module.rpartition(".")[0]
    return package if getattr(sys.modules.get(package), "__file__", None) else module


def _tree_fingerprint(folder: Path) -> str:
    return digest({str(path.relative_to(folder)): fingerprint(path) for path in folder.rglob("*") if path.is_file()})
