"""Builds the core's objects from a stage's settings."""

import inspect

from rlnlp import core
from rlnlp.config.choices import BASELINES, ESTIMATORS, OBJECTIVES
from rlnlp.plugins import own_code
from rlnlp.runs.plan import BaselineSettings, EstimatorSettings, Settings, Stage


def build_method(stage: Stage, feature_size: int) -> core.Method:
    objective = getattr(core, OBJECTIVES[stage.objective.name].core_class)
    return core.Method(
        objective(**_options(stage.objective, "entropy", "kl")),
        _build_estimator(stage.estimator) if stage.estimator else None,
        build_baseline(stage.baseline, feature_size) if stage.baseline else None,
        entropy=stage.objective.entropy,
        kl=stage.objective.kl,
        best_reward=stage.reward.best if stage.reward else 1.0,
    )


def build_baseline(settings: BaselineSettings, feature_size: int) -> core.Baseline:
    name = settings.name
    baseline = getattr(core, BASELINES[name].core_class) if name in BASELINES else own_code.load("baseline", name)
    features = {"features": feature_size} if "features" in inspect.signature(baseline).parameters else {}
    built = baseline(**features, **_options(settings))
    if name not in BASELINES:
        # A graph would freeze a counter, a global or `random.random()` without any error, so its author must opt in.
        built.capturable = getattr(built, "capturable", False)
    return built


def _build_estimator(settings: EstimatorSettings) -> core.Estimator:
    estimator = getattr(core, ESTIMATORS[settings.name].core_class)
    return estimator(**_options(settings))


def _options(settings: Settings, *others: str) -> dict:
    return settings.model_dump(exclude={"name", *others}, exclude_none=True)
