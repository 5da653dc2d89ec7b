"""The package's own YAML files, read without Hydra so that training can use them too."""

from functools import cache
from pathlib import Path
from typing import Any

import yaml

type Config = dict[str, Any]

_PACKAGE = Path(__file__).parents[1]
# A wheel has the folder inside the package. A checkout, installed or not, has it beside `src`.
CONFIG_DIR = str(_PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # every command reads these files, and C is much faster


@cache
def choice_files(group: str) -> dict[str, Config]:
    """The content of each file in a config group, by the name of the choice."""
    paths = sorted(Path(CONFIG_DIR, group).glob("*.yaml"))
    return {path.stem: yaml.load(path.read_text(encoding="utf-8"), _LOADER) for path in paths}
