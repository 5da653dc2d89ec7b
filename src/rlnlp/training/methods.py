"""Builds the core's objects from a stage's settings."""

from rlnlp import core
from rlnlp.runs.plan import BaselineSettings, Settings, Stage
from rlnlp.training.choices import BASELINES, ESTIMATORS, OBJECTIVES


def build_method(stage: Stage, feature_size: int) -> core.Method:
    objective = getattr(core, OBJECTIVES[stage.objective.name])(**_options(stage.objective, "entropy", "kl"))
    estimator = stage.estimator and getattr(core, ESTIMATORS[stage.estimator.name])(
        **_options(stage.estimator, "p", "k")
    )
    return core.Method(
        objective,
        estimator or None,
        build_baseline(stage.baseline, feature_size) if stage.baseline else None,
        entropy=stage.objective.entropy,
        kl=stage.objective.kl,
        best_reward=stage.reward.best if stage.reward else 1.0,
    )


def build_baseline(settings: BaselineSettings, feature_size: int) -> core.Baseline:
    baseline = getattr(core, BASELINES[settings.name].core_class)
    return baseline(feature_size) if baseline is core.Learned else baseline(**_options(settings))


def _options(settings: Settings, *others: str) -> dict:
    return settings.model_dump(exclude={"name", *others}, exclude_none=True)
