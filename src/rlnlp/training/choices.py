"""The core's methods under the names that users type. Free of torch, so that a bad choice is refused at once."""

from typing import NamedTuple

from rlnlp.runs.plan import Stage


class BaselineFacts(NamedTuple):
    core_class: str
    unbiased: bool = True
    min_samples: int = 1
    default_samples: int = 1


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
ESTIMATORS = {"sampled": "Sampled", "exact": "Exact", "candidates": "Candidates"}
OBJECTIVES = {"supervised": "Supervised", "rl": "Reinforcement", "mixed": "Mixed", "uncertainty": "Uncertainty"}


def describe_method(stage: Stage, exact_label: str) -> str:
    """One line, in the words of the command line."""
    objective = stage.objective.model_dump(exclude={"name"})
    words = [f"objective={stage.objective.name}", *(f"objective.{k}={v:g}" for k, v in objective.items() if v)]
    if stage.reward:
        function = {stage.reward.function: stage.reward.function_weight} if stage.reward.function else {}
        terms = [name if w == 1 else f"{w:g}*{name}" for name, w in (stage.reward.weights | function).items()]
        words.append(f"reward={'+'.join(terms)}")
    if stage.estimator and stage.baseline:
        label = "unbiased" if BASELINES[stage.baseline.name].unbiased else "biased by design"
        words.append(f"estimator.samples={stage.estimator.samples} baseline={stage.baseline.name} (on-policy, {label})")
    elif stage.estimator and stage.estimator.name == "candidates":
        words.append(
            f"estimator=candidates estimator.p={stage.estimator.p} estimator.k={stage.estimator.k} (biased by design)"
        )
    elif stage.estimator:
        words.append(f"estimator={stage.estimator.name} ({exact_label})")
    return " ".join(words)
