"""Generation's Lightning module and data module."""

from typing import Any, override

import torch

from rlnlp.core import Method, Policy
from rlnlp.data.corpus import Batch, Corpus
from rlnlp.data.splitting import evenly_spaced
from rlnlp.errors import UserError
from rlnlp.tasks.base import TaskDataModule
from rlnlp.tasks.generation.data.prompts import Prompt
from rlnlp.tasks.generation.network import Generator
from rlnlp.tasks.generation.task import Generation
from rlnlp.tasks.generation.tokens import text_of
from rlnlp.training.evaluation import predict_batch
from rlnlp.training.loaders import EvaluationBatch, TrainingBatch
from rlnlp.training.module import PolicyGradientModule
from rlnlp.training.task import Act


class GenerationModule(PolicyGradientModule):
    """Trains a language model on its prompts. Its `reward` may be a function written for TRL, and also scores it."""

    task: Generation
    network: Generator

    def __init__(self, task: Generation, network: Generator, method: Method, **others: Any) -> None:
        super().__init__(task, network, method, **others)
        if self.steps:  # for the final scores, which a run takes from a module that has not trained
            self.reward.set_progress(self.steps, self.steps)
        task.score_by(self.reward)

    @override
    def act(self, network: Generator, batch: Batch) -> Act:
        prompts, supervised, features = text_of(batch, "prompt"), None, None
        if "supervised" in self.method.objective.terms:
            supervised = -network(prompts, text_of(batch, "completion")).sum(1)
        if self.method.has_critic:
            with torch.no_grad():
                features = network.language_model.summary(prompts).float()
        return Act(self.task.policy(network, batch), supervised, features)

    @override
    def make_reference_model(self) -> None:
        """The network holds its own."""

    @override
    def reference(self, batch: Batch) -> Policy:
        return self.task.policy(self.network, batch, is_reference=True)

    @override
    def on_train_start(self) -> None:
        if self.trainer.fit_loop.total_batch_idx < 0:  # a resumed stage has its reference from the checkpoint
            self.network.begin_stage()
        super().on_train_start()

    @override
    def training_step(self, batch: TrainingBatch, batch_idx: int) -> Any:
        self.network.is_trained = True
        return super().training_step(batch, batch_idx)

    @override
    def on_validation_start(self) -> None:
        if self._validates_while_training:
            self.reward.set_progress(self.steps_done, self.total_steps)

    @override
    def evaluate_batch(self, batch: EvaluationBatch) -> dict[int, Any]:
        self.task.score_by(self.reward)  # another module may have been built for the same task since
        rows = predict_batch(self.task, self.network, batch, self.evaluation_precision, self.task.judge)
        return dict(zip(batch.indices.tolist(), zip(batch.examples, rows, strict=True), strict=True))


class GenerationDataModule(TaskDataModule):
    """Prompts, and the completions that a supervised loss imitates."""

    default_task = "generation"

    @override
    def training_corpus(self, module: PolicyGradientModule) -> Corpus:
        corpus = super().training_corpus(module)
        if "supervised" not in module.method.objective.terms:
            # Batches then hold prompts of similar length, whatever their completions.
            return corpus.emptied("completion")
        if len(lacking := (corpus.axes["completion"].lengths == 0).nonzero()):
            raise UserError(
                f"Stage {module.stage} has a supervised loss, but {len(lacking):,} of {len(corpus):,} training "
                f"examples have no completion. The first is {self.data.examples('train')[int(lacking[0])].id!r}."
            )
        return corpus

    @override
    def evaluation_data(self, split: str, device: torch.device) -> tuple[Corpus, list[Prompt], int]:
        """Validation during training looks at `model.validation_prompts` prompts. The final scores look at all."""
        corpus, examples, batch_size = super().evaluation_data(split, device)
        if self.trainer.state.fn == "fit" and len(examples) > (limit := self.task.settings.validation_prompts):
            examples = evenly_spaced(examples, limit)
            corpus = self.task.encode(examples)
        return corpus, examples, batch_size
