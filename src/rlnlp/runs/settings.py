"""Reads settings and overrides by their dotted names."""

import re
from collections.abc import Mapping
from typing import Any


def flatten(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """`{"a": {"b": 1}}` becomes `{"a.b": 1}`. Lists, nulls and empty mappings stay as values."""
    flat: dict[str, Any] = {}
    for key, value in mapping.items():
        if isinstance(value, Mapping) and value:
            flat |= {f"{key}.{name}": leaf for name, leaf in flatten(value).items()}
        else:
            flat[str(key)] = value
    return flat


def parse_override(override: str) -> tuple[str, str]:
    """The override's key and value, without the backslashes that a sweep adds."""
    key, _, value = override.partition("=")
    return key.lstrip("+~"), "(removed)" if key.startswith("~") else re.sub(r"\\([][(){}:=, \\])", r"\1", value)
