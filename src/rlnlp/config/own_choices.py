"""Hydra choices that need no YAML file: the user's own classes and functions, and the rewards of their tasks."""

from typing import Any, override

from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf

from rlnlp.config.choices import BUILT_IN, find_choice
from rlnlp.config.components import COMPONENT_GROUPS, component_config
from rlnlp.config.models import model_config, own_models
from rlnlp.config.registry import known_tasks, load_task
from rlnlp.plugins import own_code

OWN_KINDS = ("task", "model", *BUILT_IN, "reward", *COMPONENT_GROUPS)


def _listed(group: str) -> list[str]:
    if group == "model":
        return list(own_models())
    of_tasks = [name for spec in known_tasks() for name in spec.rewards] if group == "reward" else []
    return [*own_code.installed(group), *of_tasks] if group in OWN_KINDS else []


def _config(group: str, name: str) -> dict[str, Any]:
    if group == "task":
        spec = load_task(name)
        source = None if name == spec.name else name
        return {"defaults": [{"override /model": next(iter(spec.models))}], "task": spec.name, "task_source": source}
    if group == "model":
        return model_config(name)
    if group in COMPONENT_GROUPS:
        return component_config(group, name)
    if group in BUILT_IN:
        return {"_target_": name} | find_choice(group, name).options
    return {"function": name} if own_code.is_own("reward", name) else {"weights": {name: 1.0}}


class OwnChoices(ConfigSource):
    @staticmethod
    @override
    def scheme() -> str:
        return "rlnlp"

    @override
    def available(self) -> bool:
        return True

    @override
    def is_group(self, config_path: str) -> bool:
        return config_path in OWN_KINDS

    @override
    def is_config(self, config_path: str) -> bool:
        group, _, name = config_path.partition("/")
        names_code = ":" in name or (group == "task" and "." in name)
        return (group in OWN_KINDS and names_code) or name in _listed(group)

    @override
    def load_config(self, config_path: str) -> ConfigResult:
        group, _, name = config_path.partition("/")
        header = {"package": "_global_" if group == "task" else None}
        return ConfigResult(self.provider, self.full_path(), OmegaConf.create(_config(group, name)), header)

    @override
    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        return [] if results_filter == ObjectType.GROUP else sorted(set(_listed(config_path)))
