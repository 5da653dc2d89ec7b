"""A trained model, from its run folder alone. Opening one runs none of its author's code."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rlnlp.data.files import Reading, as_record
from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder
from rlnlp.tasks import find_task
from rlnlp.training.checkpoints import load_checkpoint, load_weights
from rlnlp.training.devices import choose_device, explaining_lack_of_memory
from rlnlp.training.evaluation import predict
from rlnlp.training.task import Prediction

Examples = str | Path | Iterable[Mapping[str, Any]]  # a file, or rows with the fields that a file's rows have

_log = logging.getLogger("rlnlp")


class Model:
    def __init__(self, run: str | Path, accelerator: str = "auto", **decoding: object) -> None:
        folder = RunFolder.open(run)
        self.plan = folder.plan()
        weights = load_checkpoint(folder.checkpoint("best"))["weights"]
        spec = find_task(self.plan.task)
        changeable = spec.model_settings(self.plan.model).decoding_keys
        if fixed := sorted(decoding.keys() - changeable):
            choices = ", ".join(sorted(changeable)) or "nothing"
            raise UserError(f"{fixed[0]} cannot be set after training. This model lets you set: {choices}.")
        self.task = spec.task(self.plan.model | decoding, folder.model, self.plan.data, accelerator)
        self.network = self.task.network().eval()
        load_weights(self.network, weights)
        self.network.to(choose_device(accelerator))

    def predict(self, examples: Examples) -> list[Prediction]:
        """One row per example, in order. No references are needed."""
        return self._predict(self._read(examples, labelled=False))

    def evaluate(self, examples: Examples) -> dict[str, float]:
        reading = self._read(examples, labelled=True)
        if not reading.examples:
            raise UserError("There are no examples to evaluate on.")
        return self.task.score(self._predict(reading), reading.examples)

    def _read(self, examples: Examples, labelled: bool) -> Reading:
        if isinstance(examples, str | Path):
            return self.task.read(Path(examples).expanduser(), labelled)
        rows = [examples] if isinstance(examples, Mapping) else examples
        return self.task.parse((as_record(f"example {n}", row) for n, row in enumerate(rows, 1)), labelled)

    @explaining_lack_of_memory()
    def _predict(self, reading: Reading) -> list[Prediction]:
        if not reading.examples:
            return []
        corpus = self.task.encode(reading.examples)
        for note in reading.notes + corpus.notes:
            _log.warning("Note: %s", note)
        return predict(self.task, self.network, corpus, reading.examples, self.plan.trainer)
