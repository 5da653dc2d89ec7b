"""A trained model, from its run folder alone. Opening one runs none of its author's code."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rlnlp.data.cache import publish
from rlnlp.data.examples import paused_collector
from rlnlp.data.files import as_record
from rlnlp.data.streams import Input, in_parts
from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder
from rlnlp.tasks import find_task
from rlnlp.training.checkpoints import load_checkpoint, load_weights
from rlnlp.training.devices import choose_device, explaining_lack_of_memory
from rlnlp.training.evaluation import predict
from rlnlp.training.task import Prediction

type Examples = str | Path | Iterable[Mapping[str, Any]]  # a file, or rows with the fields that a file's rows have

_EXAMPLES_AT_ONCE = 2048  # enough to fill batches with examples of like length
_NUMBER = re.compile(r"\d[\d,]*")

_log = logging.getLogger("rlnlp")


class Model:
    @paused_collector()
    def __init__(self, run: str | Path, accelerator: str = "auto", **decoding: object) -> None:
        folder = RunFolder.open(run)
        self.plan = folder.plan()
        weights = load_checkpoint(folder.checkpoint("best"))["weights"]
        spec = find_task(self.plan.task)
        reading = {key.removeprefix("data."): decoding.pop(key) for key in list(decoding) if key.startswith("data.")}
        changeable = spec.model_settings(self.plan.model).decoding_keys
        if fixed := sorted(decoding.keys() - changeable):
            choices = ", ".join(sorted(changeable)) or "nothing"
            raise UserError(f"{fixed[0]} cannot be set after training. This model lets you set: {choices}.")
        self.task = spec.task(folder.model_settings() | decoding, folder.model, self.plan.data, accelerator)
        if reading:
            self.task.set_reading(reading)
        self.network = self.task.network().eval()
        load_weights(self.network, weights)
        self.network.to(choose_device(accelerator))

    def predict(self, examples: Examples) -> list[Prediction]:
        """One row per example, in order. No references are needed."""
        return list(self.stream(examples))

    def stream(self, examples: Examples) -> Iterator[Prediction]:
        """`predict` in memory that does not grow. A bad example raises once it is reached, perhaps after some rows."""
        done, noted = 0, set()
        for part, reading_notes in in_parts(self.task.stream(_as_input(examples)), _EXAMPLES_AT_ONCE):
            _warn(reading_notes)
            if not part:
                return
            corpus = self.task.encode(part)
            # A note counts only its own part, and its like for every later part would flood the screen.
            span = f"among examples {done + 1:,} to {done + len(part):,}, " * (done + len(part) >= _EXAMPLES_AT_ONCE)
            _warn(span + note for note in corpus.notes if _NUMBER.sub("", note) not in noted)
            noted |= {_NUMBER.sub("", note) for note in corpus.notes}
            done += len(part)
            with explaining_lack_of_memory():
                yield from predict(self.task, self.network, corpus, part, self.plan.trainer)

    def evaluate(self, examples: Examples) -> dict[str, float]:
        reading = self.task.read(_as_input(examples), labelled=True)
        if not reading.examples:
            raise UserError("There are no examples to evaluate on.")
        corpus = self.task.encode(reading.examples)
        _warn(reading.notes + corpus.notes)
        with explaining_lack_of_memory():
            return self.task.evaluate(self.network, corpus, reading.examples, self.plan.trainer).scores

    def export(self, folder: str | Path) -> None:
        """Write the model in Hugging Face format, to a folder that is new or empty."""
        target = Path(folder).expanduser().absolute()
        try:
            if target.exists() and any(target.iterdir()):
                raise UserError(f"{folder} is not empty. Export to a new folder.")
            target.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as scratch:
                (written := Path(scratch, "model")).mkdir()
                self.task.export(self.network, written)
                publish(written, target)
        except OSError as error:
            raise UserError(f"Could not export to {folder}: {error}") from error


def _as_input(examples: Examples) -> Input:
    if isinstance(examples, str | Path):
        return Path(examples).expanduser()
    rows = [examples] if isinstance(examples, Mapping) else examples
    return (as_record(f"example {n}", row) for n, row in enumerate(rows, 1))


def _warn(notes: Iterable[str]) -> None:
    for note in notes:
        _log.warning("Note: %s", note)
