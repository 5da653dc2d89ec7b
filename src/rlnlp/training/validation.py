"""The half of the Lightning module that validates, tests and predicts."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, override

import torch
from pytorch_lightning import LightningModule
from torch import nn

from rlnlp.errors import UserError
from rlnlp.training.devices import from_each_process
from rlnlp.training.evaluation import predict_batch
from rlnlp.training.loaders import EvaluationBatch
from rlnlp.training.task import Prediction, Task

SCORE = "val/score"  # the metric that picks checkpoints; higher is better
_PREFIXES = {"validation": "val", "selection": "selection", "test": "test"}
_PRECISIONS = {"32-true": "float32", "bf16-mixed": "bfloat16"}


class EvaluationModule(LightningModule):
    """Scores a task's network on held-out data. The scores are computed once per split, by the task's own scorer."""

    def __init__(self, task: Task, network: nn.Module, evaluation_precision: str | None = None) -> None:
        super().__init__()
        self.task, self.network = task, network
        self._evaluation_precision = evaluation_precision
        self._outputs: defaultdict[str, dict[int, Any]] = defaultdict(dict)

    @override
    def setup(self, stage: str) -> None:
        if self.trainer.precision not in _PRECISIONS:
            raise UserError(f"precision={self.trainer.precision} is not supported. Use 32-true or bf16-mixed.")
        self._outputs.clear()  # of a validation that was interrupted

    @override
    def __setattr__(self, name: str, value: Any) -> None:
        """Lightning sets a plain attribute twenty times a step, and `nn.Module` is slow to see that it is one."""
        if name in self.__dict__ and (value is None or type(value) in (str, int)):
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)

    @property
    def training_precision(self) -> str:
        return _PRECISIONS[self.trainer.precision]

    @property
    def evaluation_precision(self) -> str:
        return self._evaluation_precision or self.training_precision

    def evaluate_batch(self, batch: EvaluationBatch) -> dict[int, Any]:
        """What `validate` needs of a batch, by example. By default that is the example and its prediction."""
        pairs = zip(batch.examples, self.predict_step(batch), strict=True)
        return dict(zip(batch.indices.tolist(), pairs, strict=True))

    def validate(self, split: str, outputs: list[Any]) -> tuple[dict[str, float], float]:
        """The scores of a split, from the outputs of all its batches, and the number that picks checkpoints."""
        scores = self.task.score([prediction for _, prediction in outputs], [example for example, _ in outputs])
        return scores, scores[self.task.headline]

    @override
    def predict_step(self, batch: EvaluationBatch, *_: Any) -> list[Prediction]:
        return predict_batch(self.task, self.network, batch, self.evaluation_precision)

    @override
    def validation_step(self, batch: EvaluationBatch, batch_idx: int, dataloader_idx: int = 0) -> dict[str, Any]:
        outputs = self.evaluate_batch(batch)
        self._outputs[batch.split] |= outputs
        return {"outputs": list(outputs.values())}

    @override
    def test_step(self, batch: EvaluationBatch, batch_idx: int, dataloader_idx: int = 0) -> dict[str, Any]:
        return self.validation_step(batch, batch_idx, dataloader_idx)

    @override
    def on_validation_epoch_end(self) -> None:
        self.log(SCORE, torch.tensor(self._log_scores(), dtype=torch.float64), logger=False)

    @override
    def on_test_epoch_end(self) -> None:
        self._log_scores()

    def log_exactly(self, metrics: Mapping[str, float], shown: tuple[str, ...]) -> None:
        """`self.log` would round a Python number to float32. The progress bar gets the metrics in `shown`."""
        for name, value in zip(metrics, torch.tensor(list(metrics.values()), dtype=torch.float64), strict=True):
            self.log(name, value, prog_bar=name in shown)

    def _log_scores(self) -> float:
        """Returns the score of the last split, which is the one that picks checkpoints."""
        processes = self.trainer.world_size
        for split in list(self._outputs):
            shares = from_each_process(self._outputs.pop(split), processes)
            outputs = {index: output for share in shares for index, output in share.items()}
            # A task may sample as it validates, and so score differently in each process. The first one's score counts.
            own_scores = self.validate(split, [outputs[index] for index in sorted(outputs)])
            scores, score = from_each_process(own_scores, processes)[0]
            shown = self.task.headline if self.task.headline in scores else next(iter(scores))
            self.log_exactly({f"{_PREFIXES[split]}/{name}": value for name, value in scores.items()}, (f"val/{shown}",))
        return score
