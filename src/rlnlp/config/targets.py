"""Turns the `_target_` of each part of the method into the name that a plan stores."""

from rlnlp.config.choices import BUILT_IN, Traits, find_choice
from rlnlp.config.files import Config, choice_files
from rlnlp.errors import UserError
from rlnlp.plugins import own_code
from rlnlp.runs.settings import parse_override

METHOD_GROUPS = ("baseline", "estimator", "reward", "objective")
TASK_REWARDS = "rlnlp.core.WeightedSum"  # the target of a weighted sum of the task's own rewards


def name_choices(config: Config, overrides: list[str], typed: set[str]) -> tuple[Config, set[str]]:
    """The config with a `name` in each of the method's groups, and the keys that count as typed."""
    picked = {key: value.strip("'\"") for key, value in map(parse_override, overrides)}
    config, typed = dict(config), set(typed)
    for group in (*METHOD_GROUPS, "optimizer", "scheduler"):
        if not isinstance(config.get(group), dict):
            raise UserError(f"{group} cannot be removed or replaced by one value. Choose it with {group}=NAME.")
        if group not in picked or f"{group}._target_" in picked:
            continue
        if picked[group] in choice_files(group):
            # Hydra merges an experiment's values last, so its `_target_` would replace the one that was typed.
            config[group] = config[group] | {"_target_": choice_files(group)[picked[group]]["_target_"]}
        elif not own_code.is_own(group, picked[group]):
            typed |= _keys_from_own_file(group, config[group])
        elif group in BUILT_IN:
            config[group] = config[group] | {"_target_": picked[group]}
    for group in BUILT_IN:
        config[group] = _named(group, config[group], typed)
    config["reward"] = _reward(config["reward"])
    return config, typed | {group for group in METHOD_GROUPS if f"{group}._target_" in typed}


def _keys_from_own_file(group: str, values: Config) -> set[str]:
    """What the user's own file says must never give way, as an experiment's settings do."""
    return (
        {f"{group}.{key}" for key in values if key not in ("_target_", "traits")} if group in METHOD_GROUPS else set()
    )


def _named(group: str, values: Config, typed: set[str]) -> Config:
    options = {key: value for key, value in values.items() if key not in ("_target_", "traits")}
    if "name" in options:
        raise UserError(f"{group}.name is not a setting here. Choose with {group}=NAME, or set {group}._target_.")
    if values.get("_target_") is None:
        return options
    choice = find_choice(group, _stored_name(group, str(values["_target_"])))
    stated = Traits.checked(values.get("traits", {}), f"{group}.traits").model_dump(exclude_unset=True)
    # A typed `_target_` leaves the traits of the file that it replaced.
    if f"{group}._target_" not in typed and stated != choice.model_dump(include=set(stated)):
        raise UserError(
            f"{group}.traits describes the class {choice.target}, and cannot change it. "
            "Your own class states its traits as attributes, such as `min_samples = 2`."
        )
    # The file's defaults are not choices, so they can conflict with nothing.
    changed = {key: value for key, value in options.items() if value != choice.options.get(key)}
    return {"name": choice.name} | changed | {key: options[key] for key in options if f"{group}.{key}" in typed}


def _stored_name(group: str, target: str) -> str:
    """A built-in choice's own name, or else a name with a colon, as in `my_package.baselines:Median`."""
    module, _, attribute = target.rpartition(".")
    if ":" in target or not module:
        return target
    for choice in BUILT_IN[group].values():
        if module.startswith("rlnlp.core") and choice.target == f"rlnlp.core.{attribute}":
            return choice.name
    return f"{module}:{attribute}"


def _reward(values: Config) -> Config:
    target = values.get("_target_")
    reward = {key: value for key, value in values.items() if key != "_target_"}
    if target in (None, TASK_REWARDS):
        return reward
    if reward.get("function") not in (None, target):
        raise UserError("reward._target_ and reward.function set the same thing. Give only one of them.")
    return reward | {"function": target}
