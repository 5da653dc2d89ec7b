"""Hydra's side of a plan: composing overrides, expanding sweeps, and its errors in plain words."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlnlp.config.grid import overrides_of, resolve_together
from rlnlp.config.hints import did_you_mean
from rlnlp.config.own_choices import OWN_KINDS, offer_own_choices
from rlnlp.config.resolve import PATH_KEYS, resolve
from rlnlp.errors import UserError
from rlnlp.runs.plan import Plan
from rlnlp.runs.settings import flatten
from rlnlp.training.spec import UnusedSettingError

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

offer_own_choices()


class UnknownKeyError(UnusedSettingError):
    """A key that the composed config does not have."""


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
        if re.fullmatch(PATH_KEYS, key.lstrip("+")) and not re.search(r"""[,'"]""", value):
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


def plans_for(overrides: list[str], with_recorded: bool = False) -> list[Plan]:
    """One plan for each job that the overrides would sweep over. `with_recorded` adds an experiment's own sweep."""
    overrides = with_quoted_paths(overrides)
    with suggesting_keys(overrides), initialize_config_dir(CONFIG_DIR, version_base="1.3"), plain_errors():
        jobs = expand(overrides)
        if with_recorded and (experiment := overrides_of("experiment", jobs[0])):
            jobs = expand(recorded_sweep(_compose(experiment, with_hydra=True)) + overrides)
        return [
            point.outcome
            if isinstance(point.outcome, Plan) and point.outcome.overrides == list(job)
            else plan_from(_compose(list(job)), list(job))
            for job, point in resolve_together(jobs, _compose, plan_from).items()
        ]


def _compose(overrides: list[str], with_hydra: bool = False) -> DictConfig:
    with plain_errors():
        return compose("config", overrides, return_hydra_config=with_hydra)


def recorded_sweep(config: DictConfig) -> list[str]:
    """The values that a config file sweeps over, as overrides."""
    return [f"{key}={values}" for key, values in (config.hydra.sweeper.params or {}).items()]


def expand(overrides: list[str]) -> list[list[str]]:
    """Each job's overrides, in the order in which Hydra's own sweeper numbers them."""
    parsed = OverridesParser.create(GlobalHydra.instance().config_loader()).parse_overrides(overrides)
    return BasicSweeper.split_arguments(parsed, None)[0]


@contextmanager
def suggesting_keys(arguments: list[str]) -> Iterator[None]:
    """Add the nearest keys to the refusal of one that does not exist. Hydra must have finished by then."""
    try:
        yield
    except UnknownKeyError as error:
        choices = [each for each in arguments if re.match(r"(task|experiment|model|data|baseline|logger)=", each)]
        hint = ""
        with suppress(UserError), initialize_config_dir(CONFIG_DIR, version_base="1.3"), plain_errors():
            values: Any = OmegaConf.to_container(_compose(expand(choices)[0]))
            keys = [key for key in flatten(values) if ".sizes." not in key]
            hint = did_you_mean(error.key, dict.fromkeys([*values, *keys, "experiment", "logger", "debug"]))
        raise UserError(f"{error}{hint} Add --cfg job to the other arguments to list the settings.") from error


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        if key := re.match(r"Could not override '([^']+)'", str(error)):
            if key[1] in ("data.train", "data.validation", "data.test"):
                advice = "Add data=files or, for a local copy of bAbI, give data.path."
                raise UnusedSettingError(f"{key[1]} does not apply to this data. {advice}", key[1]) from error
            raise UnknownKeyError(f"{key[1]} is not a setting here.", key[1]) from error
        raise UserError(_reword(error)) from error


def _reword(error: Exception) -> str:
    text = str(error).partition("Config search path")[0].partition("    full_key")[0].strip()
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, choice = error.missing_cfg_file.rpartition("/")
        if extra := _PLUGINS.get(f"{group}={choice}"):
            return f"{group}={choice} is not installed. In rlnlp's checkout, run: pip install -e '.[{extra}]'"
        own = f", or your own as {group}=FILE.py:NAME" if group in OWN_KINDS else ""
        hint = did_you_mean(choice, error.options, f"{group}=")
        return f"There is no {group}={choice}.{hint} Choose from: {', '.join(error.options)}{own}."
    if isinstance(error, OverrideParseException):
        return (
            f"Could not read the argument {error.override!r}. Settings look like key=value; "
            "quote a value with unusual characters twice, as in \"data.train='Ada, 2020.json'\"."
        )
    if missing := re.match(r"You must specify '([^']+)'", text):
        return (
            f"Give {missing[1]}=NAME. Choose from: {', '.join(text.partition('options:')[2].split())}. See also --help."
        )
    if size := re.search(r"sizes\.([^.]*)\.", text):
        return f"There is no size={size[1]}. Choose from: small, paper."
    if text.startswith("Ambiguous value"):
        return f"{text.splitlines()[0]}. To sweep over the values, add -m. For a list, write key=[a,b]."
    return text.expandtabs(2)
