"""The core's methods under the names that users type. Free of torch, so that a bad choice is refused at once."""

import inspect
from typing import Any, NamedTuple

from rlnlp.errors import UserError
from rlnlp.plugins import own_code
from rlnlp.runs.plan import ModelSettings, Plan
from rlnlp.training.spec import TaskSpec


class BaselineFacts(NamedTuple):
    core_class: str
    options: dict[str, Any]  # with their defaults
    unbiased: bool | None = True  # None if its author does not say
    min_samples: int = 1

    @property
    def default_samples(self) -> int:
        return 1 if self.min_samples == 1 else max(4, self.min_samples)


class EstimatorFacts(NamedTuple):
    core_class: str
    options: dict[str, float | None]  # with their defaults. The default number of samples is the baseline's.
    unbiased: bool = True


class ObjectiveFacts(NamedTuple):
    core_class: str
    options: dict[str, float]
    everywhere: bool = True  # if not, a task must offer it


BASELINES = {
    "none": BaselineFacts("NoBaseline", {}),
    "moving_average": BaselineFacts("MovingAverage", {"decay": 0.95}),
    "learned": BaselineFacts("Learned", {}),
    "self_critical": BaselineFacts("SelfCritical", {}),
    "dynamic_critical": BaselineFacts("DynamicCritical", {}, unbiased=False),
    "leave_one_out": BaselineFacts("LeaveOneOut", {}, min_samples=2),
    "group_normalized": BaselineFacts("GroupNormalized", {}, unbiased=False, min_samples=2),
    "expected": BaselineFacts("Expected", {}),
}
ESTIMATORS = {
    "sampled": EstimatorFacts("Sampled", {"samples": None}),
    "exact": EstimatorFacts("Exact", {}),
    "candidates": EstimatorFacts("Candidates", {"p": 10, "k": 5}, unbiased=False),
    "clipped": EstimatorFacts("Clipped", {"samples": None, "updates": 4, "clip": 0.2}, unbiased=False),
    "top_k": EstimatorFacts("TopK", {"samples": None, "k": 10}, unbiased=False),
}
OBJECTIVES = {
    "supervised": ObjectiveFacts("Supervised", {}),
    "rl": ObjectiveFacts("Reinforcement", {}),
    "mixed": ObjectiveFacts("Mixed", {"rl_weight": 0.5}),
    "uncertainty": ObjectiveFacts("Uncertainty", {}),
    "mixer": ObjectiveFacts("Mixer", {"handover": 8}, everywhere=False),
}
_PLAIN_VALUES = (str, int, float, list, tuple, dict, type(None))
BIAS_LABELS = {True: "unbiased", False: "biased by design", None: "bias unknown"}


def baseline_facts(name: str) -> BaselineFacts:
    """The user's own class gives its options as its constructor's defaults, and the rest as attributes."""
    if name in BASELINES:
        return BASELINES[name]
    if not own_code.is_own("baseline", name):
        known = ", ".join([*BASELINES, *own_code.installed("baseline")])
        raise UserError(f"There is no baseline={name}. Choose from: {known}, or your own as baseline=FILE.py:NAME.")
    baseline = own_code.load("baseline", name)
    # By name, since importing the class would import torch.
    if "rlnlp.core.baselines" not in (parent.__module__ for parent in getattr(baseline, "__mro__", ())):
        raise UserError(f"baseline={name} must name a subclass of rlnlp.core.Baseline, but it is {baseline!r:.80}.")
    defaults = {
        key: parameter.default
        for key, parameter in inspect.signature(baseline).parameters.items()
        if key != "features" and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    if required := [key for key, default in defaults.items() if default is inspect.Parameter.empty]:
        raise UserError(f"The argument {required[0]} of baseline={name} needs a default, to become a setting.")
    # A config can hold no function or tensor, so such an argument keeps its default.
    options = {key: default for key, default in defaults.items() if isinstance(default, _PLAIN_VALUES)}
    return BaselineFacts(name, options, getattr(baseline, "unbiased", None), getattr(baseline, "min_samples", 1))


def objectives_of(spec: TaskSpec) -> list[str]:
    return [name for name, facts in OBJECTIVES.items() if facts.everywhere or name in spec.other_objectives]


def estimators_of(model: ModelSettings) -> list[str]:
    """The default first. Whatever can be sampled can be clipped."""
    return [*model.estimators, *(["clipped"] if "sampled" in model.estimators else [])]


def takes_baseline(estimator: str, baseline: str, model: ModelSettings) -> bool:
    if estimator == "top_k":
        return baseline == "dynamic_critical"
    unfit = {"expected": "exact" not in model.estimators, "dynamic_critical": estimator == "clipped"}
    return "samples" in ESTIMATORS[estimator].options and not unfit.get(baseline)


def baselines_of(estimator: str, model: ModelSettings) -> list[str]:
    return [name for name in BASELINES if takes_baseline(estimator, name, model)]


def describe_method(spec: TaskSpec, plan: Plan, stage_name: str) -> str:
    """One line, in the words of the command line."""
    stage = plan.stages[stage_name]
    if stage.is_empty:
        return "no steps, so the starting weights are scored"
    objective = stage.objective.model_dump(exclude={"name"})
    words = [f"objective={stage.objective.name}", *(f"objective.{k}={v:g}" for k, v in objective.items() if v)]
    if stage.reward:
        function = {stage.reward.function: stage.reward.function_weight} if stage.reward.function else {}
        terms = [name if w == 1 else f"{w:g}*{name}" for name, w in (stage.reward.weights | function).items()]
        words.append(f"reward={'+'.join(terms)}")
    if stage.estimator:
        name, options = stage.estimator.name, stage.estimator.model_dump(exclude={"name"}, exclude_none=True)
        words += [f"estimator={name}"] if name != "sampled" else []
        words += [f"estimator.{key}={value:g}" for key, value in options.items()]
        words += [f"baseline={stage.baseline.name}"] if stage.baseline else []
        unbiased = ESTIMATORS[name].unbiased and (not stage.baseline or baseline_facts(stage.baseline.name).unbiased)
        label = spec.exact_label if name == "exact" else BIAS_LABELS[unbiased]
        label += spec.caveat(plan, stage_name) if spec.caveat else ""
        words.append(f"(on-policy, {label})" if name == "sampled" else f"({label})")
    return " ".join(words)
