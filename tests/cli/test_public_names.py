"""The source uses only the public names of Hydra, OmegaConf and Lightning, and no mocks."""

import ast
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "src"
LIBRARIES = ("hydra", "omegaconf", "pytorch_lightning", "lightning_fabric")
# Hydra's own config keys, which only look private.
CONFIG_KEYS = {"_target_", "_partial_", "_recursive_", "_convert_", "_args_"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in CONFIG_KEYS


@cache
def private_names_of_the_libraries():
    """Every private function, class and attribute that they define. They are read, since importing them is slow."""
    names = set()
    for library in LIBRARIES:
        for path in Path(find_spec(library).origin).parent.rglob("*.py"):
            names |= defined_in(ast.parse(path.read_bytes()))
    return set(filter(is_private, names))


def defined_in(tree):
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and is_on_self(node):
            names.add(node.attr)
    return names


def is_on_self(attribute):
    return isinstance(attribute.value, ast.Name) and attribute.value.id == "self"


def imported_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def offences(source):
    tree = ast.parse(source)
    found = []
    for name in imported_names(tree):
        library, *parts = name.split(".")
        if name.startswith(("unittest.mock", "mock")) or (library in LIBRARIES and any(map(is_private, parts))):
            found.append(name)
    # An attribute is the libraries' if they define one of that name and this file does not.
    theirs = private_names_of_the_libraries() - defined_in(tree) | {"_internal"}
    return found + [node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute) and node.attr in theirs]


def test_the_source_has_no_mock_and_no_private_name():
    found = {str(path.relative_to(SOURCE)): offences(path.read_bytes()) for path in SOURCE.rglob("*.py")}
    assert len(found) > 100
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "line",
    [
        "from unittest.mock import patch",
        "from unittest import mock",
        "from hydra._internal.core_plugins.basic_sweeper import BasicSweeper",
        "from omegaconf._utils import get_type_of",
        "from pytorch_lightning.loops import _FitLoop",
        "config.hydra.sweep._get_node('subdir')",
        "trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = None",
    ],
)
def test_the_scan_finds_each_kind(line):
    assert offences(line)


def test_a_config_key_and_our_own_attributes_are_allowed():
    assert not offences("config._target_; self._value = 1; print(self._value)")
