"""From a composed config to a plan. Every default gives way here, and every refusal is made here."""

from pathlib import Path
from typing import Any

from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import ModelSettings, Plan, Runtime, Stage
from rlnlp.tasks import find_task
from rlnlp.training.choices import BASELINES, OBJECTIVES
from rlnlp.training.spec import TaskSpec

Config = dict[str, Any]

_RUNTIME_KEYS = ("cache_dir", "log_every", "checkpoint_minutes", "share_stages", "wandb", "diagnostics")
_OTHER_KEYS = ("task", "seed", "init_from", "size", "data", "model", "stages", "trainer", "limit")
_METHOD_KEYS = ("objective", "estimator", "baseline", "reward")


def resolve(config: Config, overrides: list[str]) -> Plan:
    if unknown := config.keys() - {*_RUNTIME_KEYS, *_OTHER_KEYS, *_METHOD_KEYS}:
        raise UserError(f"{', '.join(sorted(unknown))} is not a setting here.")
    spec = find_task(config["task"])
    runtime = Runtime.checked({"directory": str(Path.cwd())} | {key: config[key] for key in _RUNTIME_KEYS})
    typed = {override.partition("=")[0].lstrip("+") for override in overrides}
    config = _give_way(config, typed)
    model = _model(config, spec, typed)
    plan = Plan.checked(
        {key: config[key] for key in ("task", "seed", "init_from", "trainer", "limit")}
        | {"data": _data(config["data"], spec), "model": model.model_dump(mode="json")}
        | {"stages": _stages(config, spec, model), "runtime": runtime, "overrides": overrides}
    )
    parts = plan.trainer.processes * plan.trainer.accumulate
    if plan.trainer.batch_size < parts:
        raise UserError(f"trainer.batch_size={plan.trainer.batch_size} cannot be split over {parts} devices and parts.")
    unused = [key for key in model.supervised_keys if f"model.{key}" in typed]
    if unused and all(stage.objective.name == "rl" for stage in plan.stages.values()):
        raise UserError(
            f"model.{unused[0]} does not apply to objective=rl. It works with objective=supervised or mixed."
        )
    return plan


def _give_way(config: Config, typed: set[str]) -> Config:
    """Drop the choices of an experiment file that conflict with what was typed."""
    objective, estimator, baseline = (dict(config[group]) for group in ("objective", "estimator", "baseline"))
    reward, groups = config["reward"], {key.partition(".")[0] for key in typed}
    supervised = "objective" in typed and objective["name"] == "supervised"
    if "objective" in typed and objective["name"] != "mixed" and "objective.rl_weight" not in typed:
        objective["rl_weight"] = None
    if "baseline" not in groups and (supervised or ("estimator" in typed and estimator["name"] != "sampled")):
        baseline = {"name": None}
    if supervised and "reward" not in groups:
        reward = reward | {"weights": {}, "function": None}
    if supervised or (
        typed & {"estimator", "baseline", "estimator.samples"} and estimator["name"] not in (None, "sampled")
    ):
        own = {key.partition(".")[2] or "name" for key in typed if key.startswith("estimator")}
        estimator = {key: value if key in own else None for key, value in estimator.items()}
    return config | {"objective": objective, "estimator": estimator, "baseline": baseline, "reward": reward}


def _data(values: Config, spec: TaskSpec) -> Config:
    data = spec.data_settings({key: value for key, value in values.items() if key != "size"}).model_dump(mode="json")
    if data["name"] == "files" and not data["train"]:
        raise UserError("data=files needs data.train=FILE, and takes data.validation=FILE and data.test=FILE.")
    return data


def _model(config: Config, spec: TaskSpec, typed: set[str]) -> ModelSettings:
    values = {key: value for key, value in config["model"].items() if key != "sizes"}
    if not config["init_from"]:
        return spec.model_settings(values)
    source = RunFolder.open(str(config["init_from"])).plan()
    if source.task != spec.name:
        raise UserError(f"init_from={config['init_from']} was trained for task={source.task}, not task={spec.name}.")
    if not typed & {"model", "size", "experiment"}:
        # The saved weights bring their architecture with them.
        values = source.model | {key: value for key, value in values.items() if f"model.{key}" in typed}
    model, saved = spec.model_settings(values), spec.model_settings(source.model)
    for key, value in ({"name": saved.name} | saved.encoding()).items():
        if (found := model.model_dump(mode="json")[key]) != value:
            raise UserError(f"init_from={config['init_from']} has model.{key}={value}, but this run has {found}.")
    return model


def _stages(config: Config, spec: TaskSpec, model: ModelSettings) -> dict[str, Stage]:
    """A stage that names its own objective keeps it. The others follow the user's choices."""
    method = _method(config, spec, model)
    stages = {}
    for name, values in config["stages"].items():
        if not isinstance(values, dict) or values.get("objective") not in (None, "supervised"):
            raise UserError(f"stages.{name}.objective is supervised, or null to follow objective=.")
        own = {"objective": {"name": "supervised"}} if values.get("objective") else method
        stage = Stage.checked(values | own, f"stages.{name}")
        if not stage.is_empty:
            stages[name] = stage
    if not stages:
        raise UserError("Every stage has zero length. Set stages.main.epochs or stages.main.steps.")
    choices = _rl_choices(config)
    if config["objective"]["name"] not in (None, "supervised"):
        choices.append(f"objective={config['objective']['name']}")
    if choices and not any(stage.reward for stage in stages.values()):
        raise UserError(f"{choices[0]} would be ignored: no stage that uses RL has any steps.")
    return stages


def _method(config: Config, spec: TaskSpec, model: ModelSettings) -> Config:
    objective, choices = config["objective"], _rl_choices(config)
    name = objective["name"]
    if name is None and objective["rl_weight"] is not None:
        name = "mixed"
    elif name is None:
        name = "rl" if choices and spec.objective == "supervised" else spec.objective
    _check_known("objective", name, OBJECTIVES)
    if objective["rl_weight"] is not None and name != "mixed":
        raise UserError(f"objective.rl_weight does not apply to objective={name}. It works with objective=mixed.")
    if name != "supervised":
        default_weight = {"rl_weight": 0.5} if name == "mixed" and objective["rl_weight"] is None else {}
        own = objective | {"name": name} | default_weight
        return {"objective": own, "reward": _reward(config["reward"], spec)} | _estimator(config, spec, model)
    if choices:
        raise UserError(
            f"{choices[0]} does not apply to objective=supervised. It works with objective=rl, mixed or uncertainty."
        )
    return {"objective": objective | {"name": name}}


def _rl_choices(config: Config) -> list[str]:
    """What the user chose that only RL can use."""
    chosen = {
        "baseline": config["baseline"]["name"],
        "estimator": config["estimator"]["name"],
        **{f"estimator.{key}": value for key, value in config["estimator"].items() if key != "name"},
        "reward": "+".join(config["reward"]["weights"]) or None,
        "reward.function": config["reward"]["function"],
    }
    return [f"{key}={value}" for key, value in chosen.items() if value is not None]


def _estimator(config: Config, spec: TaskSpec, model: ModelSettings) -> Config:
    estimator, baseline = config["estimator"], config["baseline"]["name"]
    given = {key: value for key, value in estimator.items() if key != "name" and value is not None}
    name = estimator["name"] or ("sampled" if baseline or "samples" in given else model.estimators[0])
    if name not in model.estimators:
        raise UserError(
            f"estimator={name} does not apply to model={model.name}. Choose from: {', '.join(model.estimators)}."
        )
    for key, owner in {"samples": "sampled", "p": "candidates", "k": "candidates"}.items():
        if key in given and name != owner:
            raise UserError(f"estimator.{key} does not apply to estimator={name}. It works with estimator={owner}.")
    if name == "sampled":
        return _sampling(given, config["baseline"], spec)
    if baseline and (name, baseline) != ("exact", "none"):
        raise UserError(
            f"baseline={baseline} does not apply to estimator={name}, which draws nothing from the policy. "
            "It works with estimator=sampled."
        )
    return {"estimator": {"name": name} | ({"p": 10, "k": 5} if name == "candidates" else {}) | given}


def _sampling(estimator: Config, baseline: Config, spec: TaskSpec) -> Config:
    samples = estimator.get("samples")
    baseline = baseline | {"name": baseline["name"] or spec.baseline}
    _check_known("baseline", baseline["name"], BASELINES)
    if "decay" in baseline and baseline["name"] != "moving_average":
        raise UserError(
            f"baseline.decay does not apply to baseline={baseline['name']}. It works with baseline=moving_average."
        )
    facts = BASELINES[baseline["name"]]
    if isinstance(samples, int) and 0 < samples < facts.min_samples:
        possible = ", ".join(name for name, other in BASELINES.items() if other.min_samples <= samples)
        raise UserError(
            f"baseline={baseline['name']} needs estimator.samples={facts.min_samples} or more. "
            f"With {samples}, choose from: {possible}."
        )
    samples = facts.default_samples if samples is None else samples
    return {"estimator": estimator | {"name": "sampled", "samples": samples}, "baseline": baseline}


def _reward(reward: Config, spec: TaskSpec) -> Config:
    for name in reward["weights"]:
        if name not in spec.rewards:
            raise UserError(
                f"reward={name} does not apply to task={spec.name}. "
                f"Choose from: {', '.join(spec.rewards)}, or reward.function=file.py:function."
            )
    if not reward["function"] and (reward["function_weight"], reward["function_best"]) != (1, 1):
        raise UserError("reward.function_weight and reward.function_best need reward.function=file.py:function.")
    return reward if reward["weights"] or reward["function"] else reward | {"weights": {spec.rewards[0]: 1.0}}


def _check_known(group: str, name: str, known: dict[str, Any]) -> None:
    if name not in known:
        raise UserError(f"There is no {group}={name}. Choose from: {', '.join(known)}.")
