"""Finds the code of a stored run's task and model in the user's own config directories."""

from pathlib import Path

from rlnlp.config.composing import compose_sweep, composing
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.settings import parse_override


def with_code_from(config_dirs: list[Path], run: RunFolder, settings: dict[str, str]) -> dict[str, str]:
    """The settings for `rlnlp.load`, with `task` as FILE.py:NAME if a file in those directories chose it.

    The run's overrides only say which of the user's files to read. The code is named by those files, never by the run.
    """
    choices = dict(map(parse_override, run.plan().overrides)) | settings
    in_files = {
        group: choices[group]
        for group in ("experiment", "task", "model")
        if any(choices.get(group) == file.stem for each in config_dirs for file in each.glob(f"{group}/*.yaml"))
    }
    if not in_files:
        return settings
    overrides = [f"{group}={name}" for group, name in in_files.items()]
    with composing(overrides, config_dirs):
        config, _ = compose_sweep(overrides)  # unlike `compose`, this needs no task
    found = {"task": config.get("task_source")}
    typed = {key: value for key, value in settings.items() if key not in in_files}
    return {key: source for key, source in found.items() if source} | typed
