"""Finds the code of a stored run's task and model in the user's own config directories."""

from pathlib import Path

from rlnlp.config.composing import compose_sweep, composing, with_quoted_paths
from rlnlp.config.registry import TASKS
from rlnlp.runs.plan import Plan
from rlnlp.runs.settings import parse_override


def with_code_from(config_dirs: list[Path], plan: Plan, typed: dict[str, str]) -> dict[str, str]:
    """The settings for `rlnlp.load`, with `task` and `model` as FILE.py:NAME where one of the user's files names them.

    The run's overrides only say which of those files to read, so the run itself never names what is imported.
    """
    choices = dict(map(parse_override, plan.overrides)) | typed
    in_files = {
        group: choices[group]
        for group in ("experiment", "task", "model")
        if any(choices.get(group) == file.stem for each in config_dirs for file in each.glob(f"{group}/*.yaml"))
    }
    others = {key: value for key, value in typed.items() if key not in in_files}
    if not in_files:
        return others
    task = others.get("task", plan.task if plan.task in TASKS else None)
    picked = ({"task": task} if task else {}) | in_files
    overrides = with_quoted_paths([f"{group}={name}" for group, name in picked.items()])
    with composing(overrides, config_dirs):
        config, _ = compose_sweep(overrides)  # unlike `compose`, this allows the task to be missing
    found = {"task": config.task_source}
    if "_target_" in plan.model and "model" in config:
        found["model"] = config.model.get("_target_")
    return {key: source for key, source in found.items() if source} | others
