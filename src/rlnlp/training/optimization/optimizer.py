"""The optimizer that Lightning sees. It clips the gradient and steps any of torch's optimizers underneath."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, override

import torch
from torch import Tensor, optim

from rlnlp.errors import UserError
from rlnlp.training.optimization.muon import MuonWithAdamW
from rlnlp.training.optimization.weights import FlatWeights
from rlnlp.training.step.graphs import EagerRunner

type Group = dict[str, Any]
type OptimizerFactory = Callable[..., optim.Optimizer]

_ADAMS = (optim.AdamW, optim.Adam)
# These treat every element alike, so they can step a whole group as one tensor.
_ELEMENTWISE = (
    *_ADAMS,
    *(optim.SGD, optim.ASGD, optim.Adagrad, optim.Adadelta, optim.RMSprop, optim.Rprop),
    *(optim.Adamax, optim.NAdam, optim.RAdam),
)
_UNSUITABLE: dict[Any, str] = {
    optim.LBFGS: "it compares values of the loss, and the loss of a policy gradient has no meaningful value",
    optim.SparseAdam: "it needs sparse gradients, and these are dense. Use Adam",
}


class FlatOptimizer(optim.Optimizer):
    """Steps the optimizer that `factory` builds. `groups` match those of `weights`, and the last is the critic's.

    Its `param_groups` hold the real parameters and plain numbers, so schedulers and callbacks can read and change
    them as usual.
    """

    def __init__(self, weights: FlatWeights, groups: list[Group], factory: OptimizerFactory, clip: float | None):
        self.weights, self.clip = weights, clip
        self.gradient_norm = weights.values.new_zeros(())
        # A critic's gradient is clipped separately, or its error would shrink the network's update.
        gradients = weights.gradient.tensor_split([len(weights.values) - len(weights.groups[-1])])
        self._clipped_separately = [gradient for gradient in gradients if gradient.numel()]
        self._build_inner(groups, factory)
        shown = [dict(group) for group in self.inner.param_groups]
        if self._is_flat:
            for own, given in zip(shown, (group for group in groups if group["params"]), strict=True):
                own["params"] = given["params"]
        super().__init__(shown, self.inner.defaults)
        for group in self.inner.param_groups if self.is_capturable else ():
            group["lr"] = weights.values.new_tensor(group["lr"])  # a graph would freeze a Python number

    @override
    def step(  # type: ignore[override]
        self, closure: Callable[[], Any], *, examples: Tensor, runner: EagerRunner, show_gradients: bool
    ) -> None:
        """The gradient is a sum over `examples` examples. Lightning's hooks run in `closure`, and may need its mean."""
        if show_gradients or not self._is_flat:
            self.weights.attach_gradients()
        with self.weights.gradient_divided_by(examples) if show_gradients else nullcontext():
            closure()
        self._copy_hyperparameters(runner)
        runner("optimizer", None, partial(self._clip_and_step, examples))

    @override
    def zero_grad(self, set_to_none: bool = True) -> None:
        self.weights.gradient.zero_()

    @override
    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"state": self.inner.state_dict()["state"]}

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"state": {}})
        rates = [group["lr"] for group in self.inner.param_groups]
        self.inner.load_state_dict(self.inner.state_dict() | {"state": state_dict["state"]})
        for group, rate in zip(self.inner.param_groups, rates, strict=True):
            group["lr"] = rate  # loading replaced it with a copy

    def _build_inner(self, groups: list[Group], factory: OptimizerFactory) -> None:
        kind, options = getattr(factory, "func", factory), getattr(factory, "keywords", {})
        if kind in _UNSUITABLE:
            raise UserError(f"The optimizer {kind.__name__} cannot be used: {_UNSUITABLE[kind]}.")
        self._is_flat = kind in _ELEMENTWISE
        self.is_capturable = kind in _ADAMS and not options.keys() & {"fused", "foreach", "capturable"}
        if self._is_flat:
            flat_groups = zip(groups, self.weights.groups, strict=True)
            groups = [group | {"params": [flat]} for group, flat in flat_groups if group["params"]]
        if self.is_capturable:
            factory = partial(factory, fused=True, capturable=self.weights.values.is_cuda)
        groups = [dict(group) for group in groups if group["params"]]
        try:
            self.inner = MuonWithAdamW(groups, factory) if kind is optim.Muon else factory(groups)
        except (TypeError, ValueError) as error:
            raise UserError(f"Could not build the optimizer: {error}") from error

    def _copy_hyperparameters(self, runner: EagerRunner) -> None:
        for shown, used in zip(self.param_groups, self.inner.param_groups, strict=True):
            for name in self.defaults:
                if name == "lr" and self.is_capturable:
                    used[name].fill_(shown[name])
                elif name in used and used[name] != shown[name]:
                    used[name] = shown[name]
                    runner.keep_eager("optimizer", f"its `{name}` changes during training")

    @torch.no_grad()
    def _clip_and_step(self, examples: Tensor) -> None:
        norms = [torch.linalg.vector_norm(gradient) / examples for gradient in self._clipped_separately]
        for gradient, norm in zip(self._clipped_separately, norms, strict=True):
            gradient.mul_(((self.clip / norm).clamp_max(1) if self.clip else 1) / examples)
        self.gradient_norm.copy_(norms[0])
        self.inner.step()
