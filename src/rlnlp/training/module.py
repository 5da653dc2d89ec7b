"""The Lightning module that trains every task. It holds the one training step."""

import copy
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, cast, override

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, distributed, nn

from rlnlp.core import Clipped, Experience, Learned, Loss, NoBaseline, Policy
from rlnlp.data.buckets import Widths
from rlnlp.data.corpus import Batch, Corpus
from rlnlp.errors import UserError
from rlnlp.jobs.methods import build_method
from rlnlp.jobs.session import Session
from rlnlp.nn.dropout import dropout_off
from rlnlp.nn.fusion import fusing
from rlnlp.nn.shapes import fixed_shapes
from rlnlp.runs.identity import first_format
from rlnlp.training.checkpoints import load_weights, trained_weights
from rlnlp.training.devices import autocast, training_precision
from rlnlp.training.optimization.buffers import Buffers, average_across_processes
from rlnlp.training.optimization.python_state import PythonState
from rlnlp.training.optimization.replay import Replayer, is_capturable
from rlnlp.training.optimization.weights import FlatWeights
from rlnlp.training.preparing.targets import training_corpus
from rlnlp.training.rewards import StageReward
from rlnlp.training.schedule import Schedule, Work, random_state, reseed
from rlnlp.training.task import Act


class PolicyGradientModule(LightningModule):
    """Trains one stage. A task extends it only if its stages differ in more than their methods."""

    def act(self, network: Any, batch: Batch) -> Act:
        return self.session.task.act(network, batch)

    def trained_part(self) -> nn.Module:
        return self.network

    def make_anchor(self) -> nn.Module | None:
        """A network to keep for the KL term."""
        return copy.deepcopy(self.network).eval()

    def reference(self, batch: Batch) -> Policy:
        """What the KL term keeps the policy near."""
        return self.act(self.anchor, batch).policy

    def advance(self, done: float) -> Hashable:
        """Prepare for a step, with this share of the stage over. Return whatever then changes the step's shapes."""
        return None

    def validate(self, split: str) -> tuple[dict[str, float], float]:
        """The scores on a held-out split, and the number that picks checkpoints. Higher is better."""
        session = self.session
        corpus, examples = session.corpus(split), session.examples(split)
        scores = session.task.evaluate(self.network, corpus, examples, self.settings, self.settings.processes > 1)[1]
        return scores, scores[session.task.headline]

    def __init__(self, session: Session, stage: str) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.session = session
        self.stage_name = stage
        self.stage = session.plan.stages[stage]
        self.settings = session.plan.trainer
        self.network = session.network.train()
        reseed(self.device, session.plan.seed, stage, "method")
        self.method = build_method(self.stage, cast(int, self.network.feature_size))
        self.clipped = self.method.estimator if isinstance(self.method.estimator, Clipped) else None
        # A run ends with the method that it began with. docs/estimators.md lists what differed in format 1.
        self._format_1 = session.run.holds_run() and first_format(session.run.result()) == 1
        if self._format_1 and isinstance(self.method.baseline, Learned):
            self.method.baseline.level = NoBaseline()
        self.wants_graphs = self.settings.graphs and is_capturable(self.network) and is_capturable(self.method)
        self.baseline_buffers, self.baseline_state = Buffers(self.method.baseline), PythonState(self.method.baseline)
        # A ratio of probabilities and a KL term compare two passes, which dropout would set apart before any update.
        # They get a pass without it, and the other terms keep theirs. `try_largest_batch` sees if the passes differ.
        compares = "supervised" in self.method.objective.terms if self.clipped else bool(self.method.kl)
        self._two_passes = compares and self.network.training and not self._format_1
        self.anchor = self.make_anchor() if self.stage.objective.kl else None
        self.reward = StageReward(session.task, self.stage, self.network)
        self._experience: dict[Hashable, Experience] = {}
        self._phase: Hashable = None
        self.series_names: list[str] = []
        self.unread: list[Tensor] = []  # one row of series per step, still on the device

    @override
    def configure_optimizers(self) -> torch.optim.Optimizer:
        """Lightning calls this once the module is on its device, so everything that a graph reads is made here."""
        device, on_gpu = self.device, self.device.type == "cuda"
        self.corpus = self.training_corpus().to(device)
        self.schedule = Schedule(self.session.plan, self.stage_name, self.corpus, device, self.global_rank)
        self.weights = FlatWeights(*self._parameter_groups(), buffers=Buffers(self.trained_part()))
        matrices, vectors, critic = self.weights.groups
        # A critic's gradient is clipped apart, or its error would shrink the network's update.
        gradients = self.weights.gradient.tensor_split([len(matrices) + len(vectors)])
        self._clipped_apart = [gradient for gradient in gradients if gradient.numel()]
        # Tensors, because a graph would freeze a Python number without any error.
        self.learning_rate, self.critic_rate, self.average_share = (torch.zeros((), device=device) for _ in range(3))
        self.rows = self.schedule.largest().parts[0].clone()
        self.totals = torch.empty(0, device=device)
        groups: list[dict[str, Any]] = [
            {"params": [matrices], "weight_decay": self.settings.weight_decay},
            {"params": [vectors], "weight_decay": 0.0},
            {"params": [critic], "weight_decay": 0.0, "lr": self.critic_rate},
        ]
        self.optimizer = torch.optim.AdamW(
            [group for group in groups if group["params"][0].numel()],
            lr=self.learning_rate,
            fused=True,
            capturable=on_gpu,
        )
        self.fixed_shapes = on_gpu
        self.precision = training_precision(device, self.settings)
        self.replay = Replayer(on_gpu and self.wants_graphs)
        if on_gpu and self.settings.graphs and not is_capturable(self.method) and self.global_rank == 0:
            name = type(self.method.baseline).__name__
            print(f"Note: CUDA graphs are off, as the baseline {name} lacks `capturable = True`.", file=sys.stderr)
        return self.optimizer

    @override
    def training_step(self, step: int, *_: Any) -> None:
        self.schedule.reseed(step)
        self.learning_rate.fill_(self.schedule.learning_rate(step))
        if len(self._clipped_apart) > 1:
            self.critic_rate.fill_(self.schedule.learning_rate(step, self.method.baseline.learning_rate))
        # The average starts with a short memory, so that it forgets the weights that the stage began with.
        self.average_share.fill_(1 - min(self.settings.average_decay, (1 + step) / (10 + step)))
        work = self.schedule.work(step)
        self._begin(work, step / self.schedule.steps)
        for updates_left in reversed(range(self.clipped.updates if self.clipped else 1)):
            self._accumulate(work)
            if self.settings.processes > 1:
                distributed.all_reduce(self.weights.gradient)
                distributed.all_reduce(self.totals)
                average_across_processes([*self.weights.buffers.tensors(), *self.baseline_buffers.tensors()])
            observe = updates_left == 0 or self._format_1
            self.replay(("update", observe), partial(self._update, observe))
        self.unread.append(self.latest.clone())

    def try_largest_batch(self) -> None:
        """Meet a lack of memory now and not an hour in. It also shows which series this method logs."""
        work = self.schedule.largest()
        with self.preserving_state():
            self._two_passes = self._two_passes and self._depends_on_mode(work)
            buffers = self.baseline_buffers.tensors()
            self._begin(work, 1.0)
            self._accumulate(work)
            if self.replay.enabled:
                self._check_replayable(buffers)
                # Record its graph, then pass once more as each new shape will: eagerly, beside the graphs' memory.
                self._accumulate(work)
                self._add_gradient(work.widths, self._key(work.widths, 0))
        self.weights.gradient.zero_()
        self.totals.zero_()

    @contextmanager
    def preserving_state(self) -> Iterator[None]:
        """For passes that are not training, and so must leave no trace in the network or the baseline."""
        with self.weights.buffers.preserved(), self.baseline_buffers.preserved(), self.baseline_state.preserved():
            yield

    def training_corpus(self) -> Corpus:
        return training_corpus(self.session.plan, self.stage, self.session.task, self.session.prepared)

    def training_examples(self, rows: Tensor) -> list[Any]:
        return [self.session.examples("train")[row] for row in rows.tolist()]

    def snapshot(self) -> dict[str, Any]:
        with self.weights.averaged():
            average = trained_weights(self.network)
        return {
            "weights": trained_weights(self.network),
            "average": average,
            "anchor": trained_weights(self.anchor) if self.anchor else None,
            "method": trained_weights(self.method),
            "optimizer": self.optimizer.state_dict()["state"],
        }

    def restore(self, snapshot: dict[str, Any], same_stage: bool) -> None:
        """Go on from a snapshot. From an earlier stage's, only the network's weights are kept."""
        load_weights(self.network, snapshot["average" if same_stage else "weights"])
        self.weights.restart_average()
        load_weights(self.network, snapshot["weights"])
        if self.anchor:
            load_weights(self.anchor, snapshot["anchor" if same_stage else "weights"])
        if same_stage:
            load_weights(self.method, snapshot["method"])
            rates = [group["lr"] for group in self.optimizer.param_groups]
            self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": snapshot["optimizer"]})
            for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
                group["lr"] = rate  # loading replaced it with a copy

    def _parameter_groups(self) -> tuple[list[nn.Parameter], ...]:
        """The network's matrices, which decay; its vectors, with the learned loss weights; and the critic's."""
        trained, loss_weights, critic = (
            [parameter for parameter in part.parameters() if parameter.requires_grad]
            for part in (self.trained_part(), self.method.objective, self.method.baseline)
        )
        matrices = [parameter for parameter in trained if parameter.ndim > 1]
        vectors = [parameter for parameter in trained if parameter.ndim <= 1] + loss_weights
        return (matrices, vectors + critic, []) if self._format_1 else (matrices, vectors, critic)

    @torch.no_grad()
    def _depends_on_mode(self, work: Work) -> bool:
        """Whether the network draws random numbers while it trains, or keeps statistics as BatchNorm does."""
        if any(isinstance(layer, nn.RNNBase) and layer.dropout for layer in self.network.modules()):
            return True  # cuDNN draws from a generator of its own
        before = random_state(self.device)
        with autocast(self.device, self.precision):
            self.act(self.network, self.corpus.batch(work.parts[0, 0], work.widths)).policy.greedy()
        return bool(self.weights.buffers.floating()) or not before.equal(random_state(self.device))

    def _check_replayable(self, buffers: list[Tensor]) -> None:
        """Refuse a baseline that a graph would freeze. `buffers` are those that it had before its first pass."""
        with torch.no_grad():
            self.method.baseline.observe(torch.ones((), device=self.device))
        changed = [f"changes its attribute `{name}`" for name in self.baseline_state.changed()]
        if any(old is not new for old, new in zip(buffers, self.baseline_buffers.tensors(), strict=True)):
            changed.append("replaces a buffer")
        if changed:
            raise UserError(
                f"The baseline {type(self.method.baseline).__name__} {changed[0]}, which a CUDA graph cannot replay. "
                "Keep its state in buffers and change them in place, or remove `capturable = True`."
            )

    def _begin(self, work: Work, done: float) -> None:
        self.method.objective.anneal(done)
        self._phase = self.advance(done)
        if self.clipped:
            self._for_each_part(work, self._collect)

    def _accumulate(self, work: Work) -> None:
        self._for_each_part(work, self._add_gradient)

    def _for_each_part(self, work: Work, function: Callable[[Widths, Hashable], None]) -> None:
        for number, part in enumerate(work.parts):
            self.rows.copy_(part)
            key = self._key(work.widths, number)
            if self.reward.function:
                function(work.widths, key)
            else:
                self.replay((function.__name__, key), partial(function, work.widths, key))

    def _key(self, widths: Widths, part: int) -> Hashable:
        """Parts can share a graph, unless each has its own experience to read."""
        return widths, self._phase, self.clipped and part

    @torch.no_grad()
    def _collect(self, widths: Widths, key: Hashable) -> None:
        batch = self.corpus.batch(self.rows[0], widths)
        with autocast(self.device, self.precision), fixed_shapes(self.fixed_shapes), dropout_off(self.network):
            act = self.act(self.network, batch)
            reward = self.reward(batch, partial(self.training_examples, self.rows[0]))
            found = self.method.collect(act.policy, reward, act.features)
        # The first pass is never recorded, so its tensors can carry values from one graph to another.
        self._experience.setdefault(key, found).copy_(found)

    def _add_gradient(self, widths: Widths, key: Hashable) -> None:
        rows, real = self.rows
        batch = self.corpus.batch(rows, widths)
        compiling = self.settings.compile and self.device.type == "cuda"
        with autocast(self.device, self.precision), fixed_shapes(self.fixed_shapes):
            with torch.no_grad():
                reference = self.reference(batch) if self.stage.objective.kl else None
            with fusing(compiling):
                loss = self._loss(batch, reference, self._experience.get(key))
        self.weights.add_gradient_of((loss.per_example * real).sum())
        totals = (torch.stack([torch.ones_like(loss.per_example), *loss.series.values()]).detach() * real).sum(1)
        if not self.series_names:
            self.series_names = ["examples", *loss.series, "gradient_norm"]
            self.totals, self.latest = torch.zeros_like(totals), totals.new_zeros(len(self.series_names))
        self.totals += totals

    def _loss(self, batch: Batch, reference: Policy | None, experience: Experience | None) -> Loss:
        # A policy may run more of the network whenever it is asked for an action, so it is used in its own mode.
        supervised = divergence = None
        if self.clipped and self._two_passes:
            supervised = self.act(self.network, batch).supervised
        with dropout_off(self.network) if self.clipped else nullcontext():
            act = self.act(self.network, batch)
            if reference is not None and self._two_passes and not self.clipped:
                with dropout_off(self.network):
                    divergence = self.method.divergence(self.act(self.network, batch).policy, reference)
            return self.method(
                act.policy,
                self.reward(batch, partial(self.training_examples, self.rows[0])),
                supervised=act.supervised if supervised is None else supervised,
                features=act.features,
                reference=reference,
                experience=experience,
                divergence=divergence,
            )

    @torch.no_grad()
    def _update(self, observe: bool) -> None:
        # Dividing only here, by the count over all parts and processes, makes every split of a batch equivalent.
        examples = self.totals[:1]
        means = self.totals[1:] / examples
        norms = [torch.linalg.vector_norm(gradient) / examples for gradient in self._clipped_apart]
        for gradient, norm in zip(self._clipped_apart, norms, strict=True):
            gradient.mul_((self.settings.gradient_clip / norm).clamp_max(1) / examples)
        self.optimizer.step()
        mean_reward = dict(zip(self.series_names[1:], means, strict=False)).get("reward")
        self.method.after_update(mean_reward if observe else None)
        self.weights.move_average(self.average_share)
        self.latest.copy_(torch.cat([examples, means, norms[0]]))
        self.weights.gradient.zero_()
        self.totals.zero_()
