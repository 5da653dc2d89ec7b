"""Hydra's side of a plan: composing overrides, expanding sweeps, and its errors in plain words."""

import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from hydra import compose, initialize_config_dir
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlnlp.cli.own_choices import OWN_KINDS, offer_own_choices
from rlnlp.cli.resolve import resolve
from rlnlp.errors import UserError
from rlnlp.runs.plan import Plan

_PACKAGE = Path(__file__).parents[1]
# A wheel has the folder inside the package. A checkout, installed or not, has it beside `src`.
CONFIG_DIR = str(_PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf")
# Hydra's plugins that have ready settings in conf/hydra/ready, and the extra that installs each.
_PLUGINS = {
    "hydra/launcher=joblib": "joblib",
    "hydra/launcher=submitit_slurm": "slurm",
    "hydra/launcher=submitit_local": "slurm",
    "hydra/sweeper=optuna": "optuna",
}
_PATH_KEYS = (
    r"\+*(data\.(train|validation|test|path|\w+_column)|model\.(encoder|pretrained|vectors)|hydra\.(run|sweep)\.dir"
    r"|init_from|cache_dir|task|baseline|reward(\.function)?)"
)

offer_own_choices()


def with_ready_settings(arguments: list[str]) -> list[str]:
    """A defaults list cannot depend on the choice of plugin, so each choice is followed by its settings here."""
    extended = []
    for argument in arguments:
        extended.append(argument)
        if argument in _PLUGINS:
            extended.append(f"+hydra/ready@{argument.replace('/', '.')}")
    return extended


def with_quoted_paths(arguments: list[str]) -> list[str]:
    """Hydra's grammar has no bare Chinese or brackets. A value that it cannot read, and that is no list, is a name."""
    quoted = []
    for argument in arguments:
        key, _, value = argument.partition("=")
        if re.fullmatch(_PATH_KEYS, key) and not re.search(r"""[,'"]""", value):
            try:
                OverridesParser.create().parse_override(argument)
            except HydraException:
                argument = f"{key}='{value}'"
        quoted.append(argument)
    return quoted


def plan_from(config: DictConfig, overrides: list[str]) -> Plan:
    with plain_errors():
        values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    return resolve(values, overrides)


def plans_for(overrides: list[str]) -> list[Plan]:
    """One plan for each job that the overrides would sweep over."""
    with initialize_config_dir(CONFIG_DIR, version_base="1.3"), plain_errors():
        return [plan_from(compose("config", job), job) for job in expand(with_quoted_paths(overrides))]


def expand(overrides: list[str]) -> list[list[str]]:
    """Each job's overrides, in the order in which Hydra's own sweeper numbers them."""
    parsed = OverridesParser.create(GlobalHydra.instance().config_loader()).parse_overrides(overrides)
    return BasicSweeper.split_arguments(parsed, None)[0]


@contextmanager
def composing_jobs_once() -> Iterator[None]:
    """A sweeper composes every job to check it. The launcher then gets that config, and need not compose its own."""
    compose_job = ConfigLoaderImpl.load_sweep_config
    checked: dict[tuple[str, ...], bytes] = {}  # pickled, as a sweep may have thousands

    def load(self: ConfigLoaderImpl, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        if (key := tuple(sweep_overrides)) in checked:
            config = pickle.loads(checked.pop(key))
            OmegaConf.copy_cache(master_config, config)
        else:
            config = compose_job(self, master_config, sweep_overrides)
            checked[key] = pickle.dumps(config)
        return config

    with patch.object(ConfigLoaderImpl, "load_sweep_config", load):
        yield


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(_reword(error)) from error


def _reword(error: Exception) -> str:
    text = str(error).partition("Config search path")[0].partition("    full_key")[0].strip()
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, choice = error.missing_cfg_file.rpartition("/")
        if extra := _PLUGINS.get(f"{group}={choice}"):
            return f"{group}={choice} is not installed. In rlnlp's checkout, run: pip install -e '.[{extra}]'"
        own = f", or your own as {group}=FILE.py:NAME" if group in OWN_KINDS else ""
        return f"There is no {group}={choice}. Choose from: {', '.join(error.options)}{own}."
    if isinstance(error, OverrideParseException):
        return (
            f"Could not read the argument {error.override!r}. Settings look like key=value; "
            "quote a value with unusual characters twice, as in \"data.train='Ada, 2020.json'\"."
        )
    if key := re.match(r"Could not override '([^']+)'", text):
        if key[1] in ("data.train", "data.validation", "data.test"):
            return f"{key[1]} does not apply to the demo data. Add data=files."
        return f"{key[1]} is not a setting here. Add --cfg job to the other arguments to list those that are."
    if size := re.search(r"sizes\.([^.]*)\.", text):
        return f"There is no size={size[1]}. Choose from: small, paper."
    if text.startswith("Ambiguous value"):
        return f"{text.splitlines()[0]}. To sweep over the values, add -m. For a list, write key=[a,b]."
    return text
