"""Turns the errors of Hydra and OmegaConf into one plain message."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from rlnlp.config.hints import did_you_mean
from rlnlp.config.own_choices import OWN_KINDS
from rlnlp.errors import UserError
from rlnlp.training.spec import UnusedSettingError

# The Hydra plugins that have settings in conf/hydra/ready, and the extra that installs each.
PLUGIN_EXTRAS = {
    "hydra/launcher=joblib": "joblib",
    "hydra/launcher=submitit_slurm": "slurm",
    "hydra/launcher=submitit_local": "slurm",
    "hydra/sweeper=optuna": "optuna",
}


class UnknownKeyError(UnusedSettingError):
    """A key that the composed config does not have."""


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except YAMLError as error:
        raise UserError(f"A config file is not valid YAML: {error}") from error
    except (HydraException, OmegaConfBaseException) as error:
        if re.match(r"In '[^']+': Could not override '[^']+@", str(error)):
            raise UserError(f"{str(error).splitlines()[0]} Start that file with `# @package _global_`.") from error
        if key := re.match(r"Could not override '([^']+)'", str(error)):
            if key[1] in ("data.train", "data.validation", "data.test"):
                advice = "Add data=files or, for a local copy of bAbI, give data.path."
                raise UnusedSettingError(f"{key[1]} does not apply to this data. {advice}", key[1]) from error
            raise UnknownKeyError(f"{key[1]} is not a setting here.", key[1]) from error
        raise UserError(_reword(error)) from error
    except ValueError as error:
        if not str(error).startswith("Config group override must be"):
            raise
        raise UserError("A group takes a name, as in logger=csv. To choose nothing, write '~logger'.") from error


def _reword(error: Exception) -> str:
    text = str(error).partition("Config search path")[0].partition("    full_key")[0].strip()
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, choice = error.missing_cfg_file.rpartition("/")
        if extra := PLUGIN_EXTRAS.get(f"{group}={choice}"):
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
        if size[1] in ("small", "paper"):
            return (
                "The config has no model.sizes. A model's file can extend a built-in one, with `defaults: [NAME]`. "
                "A task's file names its code under `defaults` too, as docs/runs.md shows."
            )
        return f"There is no size={size[1]}. Choose from: small, paper."
    if text.startswith("Ambiguous value"):
        return f"{text.splitlines()[0]}. To sweep over the values, add -m. For a list, write key=[a,b]."
    return text.expandtabs(2)
