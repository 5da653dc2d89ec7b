"""Reads the flags of a training command. They are spelled as in any Hydra application."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, override

from rlnlp.errors import UserError


@dataclass
class Arguments:
    """What was typed to train, to sweep, or to look at the config."""

    overrides: list[str]
    config_dirs: list[Path]
    config_name: str | None = None  # the user's own primary config
    multirun: bool = False
    cfg: str | None = None
    resolve: bool = False
    package: str | None = None
    info: str | None = None
    hydra_help: bool = False
    shell_completion: bool = False

    @property
    def only_shows(self) -> bool:
        return bool(self.cfg or self.info or self.hydra_help or self.shell_completion)


class _Parser(argparse.ArgumentParser):
    @override
    def error(self, message: str) -> NoReturn:
        raise UserError(f"Could not read the arguments: {message}. See --help.")


def take_config_dirs(words: Sequence[str]) -> tuple[list[str], list[Path]]:
    """The other words, and the absolute path of each `--config-dir`. Every command takes it, at any position."""
    others, directories = [], []
    remaining = iter(words)
    for word in remaining:
        flag, equals, value = word.partition("=")
        if flag in ("--config-dir", "-cd"):
            directories.append(_directory(value if equals else next(remaining, "")))
        else:
            others.append(word)
    return others, directories


def _directory(text: str) -> Path:
    if not text.strip():
        raise UserError("--config-dir needs a directory. Is a shell variable unset?")
    if not (path := Path(text).expanduser()).is_dir():
        raise UserError(f"--config-dir {text} is not a directory.")
    return path.resolve()


def read_arguments(words: list[str], config_dirs: list[Path]) -> Arguments:
    if any(word.partition("=")[0] in ("--config-path", "-cp") for word in words):
        raise UserError("--config-path would hide rlnlp's own config files. Add yours with --config-dir DIR.")
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--config-name", "-cn")
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--run", "-r", action="store_false", dest="multirun")
    parser.add_argument("--cfg", "-c", choices=("job", "hydra", "all"))
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("--package", "-p")
    parser.add_argument("--info", "-i", nargs="?", const="all")
    parser.add_argument("--hydra-help", action="store_true")
    parser.add_argument("--shell-completion", "-sc", action="store_true")
    arguments = Arguments(config_dirs=config_dirs, **vars(parser.parse_intermixed_args(words)))
    if (arguments.resolve or arguments.package) and not arguments.cfg:
        raise UserError("--resolve and --package need --cfg job.")
    return arguments
