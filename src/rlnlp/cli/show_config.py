"""`--cfg job` and Hydra's other flags that show something in place of training."""

import sys
from typing import Any

import hydra
from hydra.core.utils import env_override
from omegaconf import OmegaConf

from rlnlp.cli.arguments import Arguments
from rlnlp.cli.resolved import as_config
from rlnlp.cli.terminal import show
from rlnlp.config.composing import (
    as_typed,
    compose,
    compose_run,
    compose_sweep,
    is_sweep,
    plan_from,
    resolve_grid,
)
from rlnlp.config.composing.errors import plain_errors
from rlnlp.config.composing.search_path import searching
from rlnlp.config.files import CONFIG_DIR
from rlnlp.errors import UserError
from rlnlp.runs.plan import Plan


def show_job_config(arguments: Arguments) -> None:
    """Without `--resolve`, this shows the config as composed, which has every key that can be typed."""
    values: Any
    if not arguments.resolve:
        values = OmegaConf.to_container(compose(arguments.overrides))
        del values["hydra"]
    elif arguments.multirun or is_sweep(arguments.overrides):
        values = _first_job(arguments.overrides)
    else:
        config, _ = compose_run(arguments.overrides)
        values = as_config(plan_from(config, as_typed(config.hydra.overrides.task)))
    show(_as_yaml(values, arguments.package))


def _first_job(overrides: list[str]) -> dict[str, Any]:
    points = resolve_grid(compose_sweep(overrides)[0], overrides)
    outcomes = [point.outcome for point in points.values()]
    number, plan = next((number, each) for number, each in enumerate(outcomes) if isinstance(each, Plan))
    show(f"# This is job {number} of a sweep of {len(points)} jobs.")
    return as_config(plan)


def _as_yaml(values: dict[str, Any], package: str | None) -> str:
    if package in (None, "_global_"):
        return OmegaConf.to_yaml(values).rstrip()
    part: Any = values
    for key in str(package).split("."):
        if not isinstance(part, dict) or key not in part:
            raise UserError(f"--package {package} is not in the config.")
        part = part[key]
    return f"# @package {package}\n{OmegaConf.to_yaml(part).rstrip()}" if isinstance(part, dict | list) else str(part)


def ask_hydra(arguments: Arguments) -> None:
    """Hydra itself answers `--info`, `--cfg hydra` and the like. It reads its arguments only from `sys.argv`."""
    flags = {
        f"--cfg={arguments.cfg}": arguments.cfg,
        f"--package={arguments.package}": arguments.package,
        f"--info={arguments.info}": arguments.info,
        "--resolve": arguments.resolve,
        "--hydra-help": arguments.hydra_help,
        "--shell-completion": arguments.shell_completion,
    }
    application = hydra.main(CONFIG_DIR, arguments.config_name or "config", version_base="1.3")(lambda _: None)
    typed, sys.argv = sys.argv, [sys.argv[0], *arguments.overrides, *(flag for flag, given in flags.items() if given)]
    try:
        # Without HYDRA_FULL_ERROR, Hydra prints an error in its own words and exits.
        with searching(arguments.config_dirs), env_override({"HYDRA_FULL_ERROR": "1"}), plain_errors():
            application()
    finally:
        sys.argv = typed
