"""Points Hydra at our config files and the user's, without disturbing a Hydra application that calls us."""

import filecmp
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from pathlib import Path
from typing import override

from hydra import initialize_config_dir
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.core.utils import JobRuntime
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.version import VersionBase

from rlnlp.config.files import CONFIG_DIR
from rlnlp.config.own_choices import OwnChoices
from rlnlp.errors import UserError

_config_dirs: ContextVar[Sequence[Path]] = ContextVar("config_dirs", default=())
_config_name: ContextVar[str | None] = ContextVar("config_name", default=None)


class _SearchPath(SearchPathPlugin):
    """Hydra calls this for every application in the process, so it first checks that the config is ours."""

    @override
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if any(element.path == CONFIG_DIR for element in search_path.get_path()):
            for directory in _config_dirs.get():
                search_path.append("command-line", f"file://{directory}")
            search_path.append("rlnlp", f"{OwnChoices.scheme()}://")


Plugins.instance().register(OwnChoices)
Plugins.instance().register(_SearchPath)


def has_own_files() -> bool:
    return bool(_config_dirs.get())


def primary_config() -> str:
    return _config_name.get() or "config"


@contextmanager
def searching(config_dirs: Sequence[Path], config_name: str | None = None) -> Iterator[None]:
    """Hydra also searches these absolute directories when it is initialized inside this block."""
    for directory in config_dirs:
        _refuse_hidden_files(directory)
    if config_name is not None:
        _check_primary_config(config_name, config_dirs)
    dirs_token, name_token = _config_dirs.set(config_dirs), _config_name.set(config_name)
    try:
        yield
    finally:
        _config_dirs.reset(dirs_token)
        _config_name.reset(name_token)


@contextmanager
def config_loader(config_dirs: Sequence[Path] = (), config_name: str | None = None) -> Iterator[ConfigLoader]:
    """Initialize Hydra with our config, and put its global state back afterwards."""
    with _fresh_hydra(), searching(config_dirs, config_name):
        initialize_config_dir(CONFIG_DIR, job_name="rlnlp", version_base="1.3")
        yield GlobalHydra.instance().config_loader()


@contextmanager
def _fresh_hydra() -> Iterator[None]:
    hydra, store, version, job = GlobalHydra(), ConfigStore(), VersionBase(), JobRuntime()  # all are singletons
    saved = hydra.hydra, store.repo, version.version_base, deepcopy(job.conf)
    hydra.clear()
    # Hydra would check our files against any schema of the same name, and applications often store one as "config".
    store.repo = {"hydra": store.repo["hydra"]}
    try:
        yield
    finally:
        hydra.hydra, store.repo, version.version_base, job.conf = saved


def _check_primary_config(name: str, config_dirs: Sequence[Path]) -> None:
    """A primary config can make Hydra import a package, so a stored sweep's name must not lead out of these folders."""
    names = {file.stem for directory in config_dirs for file in directory.glob("*.yaml")} - {"config"}
    if name.removesuffix(".yaml") not in names:
        raise UserError(
            f"--config-name {name} must name a file NAME.yaml in a --config-dir. "
            "That file extends rlnlp's own config with `defaults: [config, _self_]`, so it cannot be called config."
        )


def _refuse_hidden_files(directory: Path) -> None:
    """Hydra takes the first file of a name, which is ours, and would ignore the user's without a word."""
    for ours in sorted(Path(CONFIG_DIR).glob("*/*.yaml")):
        theirs = directory / ours.relative_to(CONFIG_DIR)
        if theirs.is_file() and not filecmp.cmp(ours, theirs):
            raise UserError(
                f"{theirs} would be ignored, because {ours.parent.name}={ours.stem} is built in. Rename the file."
            )
