"""Each stage's method. What was typed beats an experiment file, which beats the task's defaults.

A default that conflicts with a choice gives way. A choice that cannot apply is refused, never ignored.
"""

from collections.abc import Iterable
from typing import Any

from rlnlp.errors import UserError
from rlnlp.runs.plan import ModelSettings, Stage
from rlnlp.training.choices import BASELINES, ESTIMATORS, OBJECTIVES, baselines_of, estimators_of
from rlnlp.training.spec import Defaults, TaskSpec

Config = dict[str, Any]
METHOD_GROUPS = ("objective", "estimator", "baseline", "reward")


def resolve_stages(config: Config, typed: set[str], spec: TaskSpec, model: ModelSettings) -> dict[str, Stage]:
    """A stage that names its own objective keeps it. The others follow the user's choices."""
    chosen = _choices(config, typed, model)
    listed = _as_supervised(config["stages"], typed, spec)
    stages = {name: stage for name, stage in listed.items() if not stage.is_empty}
    following = [name for name in stages if not config["stages"][name].get("objective")]
    if not stages:
        last = next(reversed(listed), "main")
        if not (listed and (config["init_from"] or model.starts_pretrained)):
            raise UserError(f"Every stage has zero length. Set stages.{last}.epochs or stages.{last}.steps.")
        stages = {last: listed[last]}  # the run only scores its starting weights
    if not following:
        ignored = _rl_choices(chosen)
        if chosen["objective"].get("name", "supervised") != "supervised":
            ignored.append(f"objective={chosen['objective']['name']}")
        if ignored:
            raise UserError(f"{ignored[0]} would be ignored: no stage that uses RL has any steps.")
    for name in following:
        # A stage that a task defines by its reward keeps that, as long as a later one can take the user's.
        keeps_reward = name in spec.stages and name != following[-1]
        method = _method(chosen, keeps_reward, spec.defaults(name), spec, model)
        stages[name] = Stage.checked(stages[name].model_dump() | method, f"stages.{name}")
    return stages


def _as_supervised(config: Config, typed: set[str], spec: TaskSpec) -> dict[str, Stage]:
    stages = {}
    for name, values in config.items():
        if not isinstance(values, dict) or values.get("objective") not in (None, "supervised"):
            raise UserError(f"stages.{name}.objective is supervised, or null to follow objective=.")
        if spec.stages and name not in spec.stages:
            raise UserError(f"task={spec.name} has no stage {name}. Choose from: {', '.join(spec.stages)}.")
        if spec.stages and not spec.stages[name] and not values.get("objective"):
            raise UserError(f"stages.{name} of task={spec.name} is always supervised.")
        if f"stages.{name}.epochs" in typed and f"stages.{name}.steps" not in typed:
            values = values | {"steps": None}
        stages[name] = Stage.checked(values | {"objective": {"name": "supervised"}}, f"stages.{name}")
    return stages


def _choices(config: Config, typed: set[str], model: ModelSettings) -> Config:
    """Each group's settings that have a value, less those of an experiment file that conflict with a typed one."""
    chosen = {group: {k: v for k, v in config[group].items() if v not in (None, {})} for group in METHOD_GROUPS}
    tables: Config = {"objective": OBJECTIVES, "estimator": ESTIMATORS, "baseline": BASELINES}
    for group, known in tables.items():
        if (name := chosen[group].get("name")) and name not in known:
            raise UserError(f"There is no {group}={name}. Choose from: {', '.join(known)}.")

    def was_typed(group: str, key: str = "name") -> bool:
        names = {group, f"{group}.name"} if key == "name" else {f"{group}.{key}"}
        return bool(typed & names) or any(name.startswith(f"{group}.{key}.") for name in typed)

    def drop(group: str, keys: Iterable[str]) -> None:
        chosen[group] = {k: v for k, v in chosen[group].items() if k not in keys or was_typed(group, k)}

    objective, estimator = chosen["objective"].get("name"), chosen["estimator"].get("name")
    baseline = chosen["baseline"].get("name")
    if objective and was_typed("objective"):
        drop("objective", _options(OBJECTIVES) - OBJECTIVES[objective].options.keys())
    if objective == "supervised" and was_typed("objective"):
        drop("estimator", set(chosen["estimator"]))
        drop("baseline", set() if was_typed("baseline") else set(chosen["baseline"]))
        drop("reward", {"function"} if "reward" in typed else {"weights", "function"})
    elif estimator and was_typed("estimator"):
        drop("estimator", _options(ESTIMATORS) - ESTIMATORS[estimator].options.keys())
        if baseline not in baselines_of(estimator, model) and not was_typed("baseline"):
            drop("baseline", set(chosen["baseline"]))
    elif estimator and not _fits(
        estimator,
        baseline if was_typed("baseline") else None,
        {key for key in chosen["estimator"] if was_typed("estimator", key)},
        model,
    ):
        drop("estimator", set(chosen["estimator"]))
    return chosen


def _options(facts: Config) -> set[str]:
    return {option for fact in facts.values() for option in fact.options}


def _fits(estimator: str, baseline: str | None, options: set[str], model: ModelSettings) -> bool:
    return options <= ESTIMATORS[estimator].options.keys() and baseline in (None, *baselines_of(estimator, model))


def _rl_choices(chosen: Config) -> list[str]:
    """What was chosen that only RL can use."""
    named = {
        "baseline": chosen["baseline"].get("name"),
        **{f"estimator.{key}".removesuffix(".name"): value for key, value in chosen["estimator"].items()},
        "reward": "+".join(chosen["reward"].get("weights", ())) or None,
        "reward.function": chosen["reward"].get("function"),
    }
    return [f"{key}={value}" for key, value in named.items() if value is not None]


def _method(chosen: Config, keeps_reward: bool, defaults: Defaults, spec: TaskSpec, model: ModelSettings) -> Config:
    given, choices = chosen["objective"], _rl_choices(chosen)
    offered = [name for name, facts in OBJECTIVES.items() if facts.everywhere or name in spec.other_objectives]
    default = "rl" if choices and defaults.objective == "supervised" else defaults.objective
    implied = [name for name in offered if given.keys() & OBJECTIVES[name].options]
    # An option that the task's own recipe uses in one stage does not change its other stages.
    implied = [name for name in implied if all(name != own.objective for own in spec.stages.values() if own)]
    name = given.get("name") or next(iter(implied), default)
    if name not in offered:
        raise UserError(f"objective={name} does not apply to task={spec.name}. Choose from: {', '.join(offered)}.")
    if "name" not in given and not implied and spec.stages and not keeps_reward:
        given = {
            key: value for key, value in given.items() if key not in _options(OBJECTIVES) - {*OBJECTIVES[name].options}
        }
    objective = {"name": name} | _with_options("objective", name, given, OBJECTIVES)
    if name != "supervised":
        reward = {"weights": defaults.reward} if keeps_reward else _reward(chosen["reward"], defaults, spec)
        return {"objective": {"kl": defaults.kl} | objective, "reward": reward} | _estimator(chosen, defaults, model)
    if choices:
        others = ", ".join(other for other in offered if other != "supervised")
        raise UserError(f"{choices[0]} does not apply to objective=supervised. It works with objective={others}.")
    return {"objective": objective}


def _with_options(group: str, name: str, given: Config, facts: Config) -> Config:
    for key in sorted(given.keys() & _options(facts) - facts[name].options.keys()):
        owners = " or ".join(f"{group}={other}" for other in facts if key in facts[other].options)
        raise UserError(f"{group}.{key} does not apply to {group}={name}. It works with {owners}.")
    return facts[name].options | given


def _estimator(chosen: Config, defaults: Defaults, model: ModelSettings) -> Config:
    given, baseline, offered = chosen["estimator"], chosen["baseline"].get("name"), estimators_of(model)
    fitting = [name for name in offered if _fits(name, baseline, given.keys() & _options(ESTIMATORS), model)]
    name = given.get("name") or next(iter(fitting), "sampled" if baseline else offered[0])
    if name not in offered:
        raise UserError(f"estimator={name} does not apply to model={model.name}. Choose from: {', '.join(offered)}.")
    estimator, possible = (
        {"name": name} | _with_options("estimator", name, given, ESTIMATORS),
        baselines_of(name, model),
    )
    if name == "top_k" and estimator["k"] == 1:
        raise UserError("estimator=top_k draws from the best actions but the first, so it needs estimator.k=2 or more.")
    if baseline and baseline not in possible and (name, baseline) != ("exact", "none"):
        hosts = " or ".join(f"estimator={other}" for other in offered if baseline in baselines_of(other, model))
        raise UserError(
            f"baseline={baseline} does not apply to estimator={name} with model={model.name}."
            + (f" It works with {hosts}." if hosts else "")
            + (f" Choose from: {', '.join(possible)}." if possible else "")
        )
    if not possible:
        return {"estimator": estimator}
    default = (
        defaults.baseline if defaults.baseline in possible else "leave_one_out" if len(possible) > 1 else possible[0]
    )
    return _sampling(estimator, {"name": default} | chosen["baseline"], defaults, possible)


def _sampling(estimator: Config, baseline: Config, defaults: Defaults, possible: list[str]) -> Config:
    samples, facts = estimator["samples"], BASELINES[baseline["name"]]
    if "decay" in baseline and baseline["name"] != "moving_average":
        raise UserError(
            f"baseline.decay does not apply to baseline={baseline['name']}. It works with baseline=moving_average."
        )
    if isinstance(samples, int) and 0 < samples < facts.min_samples:
        others = ", ".join(name for name in possible if BASELINES[name].min_samples <= samples)
        raise UserError(
            f"baseline={baseline['name']} needs estimator.samples={facts.min_samples} or more. "
            f"With {samples}, choose from: {others}."
        )
    samples = (defaults.samples or facts.default_samples) if samples is None else samples
    return {"estimator": estimator | {"samples": samples}, "baseline": baseline}


def _reward(reward: Config, defaults: Defaults, spec: TaskSpec) -> Config:
    for name in reward.get("weights", ()):
        if name not in spec.rewards:
            raise UserError(
                f"reward={name} does not apply to task={spec.name}. "
                f"Choose from: {', '.join(spec.rewards)}, or reward.function=file.py:function."
            )
    if "function" in reward:
        return {"weights": {}} | reward
    if (reward["function_weight"], reward["function_best"]) != (1, 1):
        raise UserError("reward.function_weight and reward.function_best need reward.function=file.py:function.")
    reward = {"weights": defaults.reward} | reward
    if not any(reward["weights"].values()):
        raise UserError("Every weight in reward.weights is zero, so there is nothing to learn from.")
    return reward
