"""The core's methods under the names that users type. Free of torch, so that a bad choice is refused at once."""

from typing import NamedTuple

from rlnlp.runs.plan import ModelSettings, Stage


class BaselineFacts(NamedTuple):
    core_class: str
    unbiased: bool = True
    min_samples: int = 1
    default_samples: int = 1


class EstimatorFacts(NamedTuple):
    core_class: str
    options: dict[str, float | None]  # with their defaults. The default number of samples is the baseline's.
    unbiased: bool = True


class ObjectiveFacts(NamedTuple):
    core_class: str
    options: dict[str, float]
    everywhere: bool = True  # if not, a task must offer it


BASELINES = {
    "none": BaselineFacts("NoBaseline"),
    "moving_average": BaselineFacts("MovingAverage"),
    "learned": BaselineFacts("Learned"),
    "self_critical": BaselineFacts("SelfCritical"),
    "dynamic_critical": BaselineFacts("DynamicCritical", unbiased=False),
    "leave_one_out": BaselineFacts("LeaveOneOut", min_samples=2, default_samples=4),
    "group_normalized": BaselineFacts("GroupNormalized", unbiased=False, min_samples=2, default_samples=4),
    "expected": BaselineFacts("Expected"),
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


def estimators_of(model: ModelSettings) -> list[str]:
    """The default first. Whatever can be sampled can be clipped."""
    return [*model.estimators, *(["clipped"] if "sampled" in model.estimators else [])]


def baselines_of(estimator: str, model: ModelSettings) -> list[str]:
    if "samples" not in ESTIMATORS[estimator].options:
        return []
    if estimator == "top_k":
        return ["dynamic_critical"]
    unfit = {"expected": "exact" not in model.estimators, "dynamic_critical": estimator == "clipped"}
    return [name for name in BASELINES if not unfit.get(name)]


def describe_method(stage: Stage, exact_label: str) -> str:
    """One line, in the words of the command line."""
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
        unbiased = ESTIMATORS[name].unbiased and (not stage.baseline or BASELINES[stage.baseline.name].unbiased)
        label = exact_label if name == "exact" else "unbiased" if unbiased else "biased by design"
        words.append(f"(on-policy, {label})" if name == "sampled" else f"({label})")
    return " ".join(words)
