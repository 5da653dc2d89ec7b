"""A run's identity is its settings, and the fingerprints of its data, code and weights. See docs/runs.md."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

NOT_SETTINGS = {"seed", "runtime", "overrides"}
_RUN_PY = "5f0d1dbab04bbde638b26514b6b1fb7ffc4e31eba0d1a72363c1fdd7c9a8f8f5"


def identity(result: Mapping[str, Any]) -> dict[str, str]:
    """A result's fingerprints, under names that do not depend on paths. There are none until the data is read."""
    if not result.get("data"):
        return {}
    inputs = result.get("inputs") or {}
    parts = {f"{split} data": sha for split, sha in result["data"].items()}
    parts |= {"vectors or encoder": result.get("assets"), "starting weights": inputs.get("starting_weights")}
    parts |= code_identity(_without_launcher(inputs.get("code") or {}))
    # Training itself was corrected between formats, so the same settings can mean different methods.
    parts["run format"] = first_format(result)
    return {name: str(value) for name, value in parts.items() if value}


def _without_launcher(code: Mapping[str, str]) -> dict[str, str]:
    """Runs that rlnlp 0.3.0 stored may list its own run.py, or its `rlnlp` command, among the user's code."""
    return {path: sha for path, sha in code.items() if sha != _RUN_PY and PurePath(path).name != "rlnlp"}


def first_format(result: Mapping[str, Any]) -> int:
    """The format in which its training began. A run goes on with that format's method when it is resumed."""
    return (result.get("inputs") or {}).get("format", result["format"])


def setting_fingerprint(result: Mapping[str, Any], config: Mapping[str, Any]) -> str:
    """A hash that is the same for runs that differ only by their seed."""
    settings = {key: value for key, value in config.items() if key not in NOT_SETTINGS}
    return hashlib.sha256(
        json.dumps([settings, identity(by_starting_setting(result))], sort_keys=True).encode()
    ).hexdigest()


def by_starting_setting(result: Mapping[str, Any]) -> dict[str, Any]:
    """If the run started from one with the same seed, identify that start by its setting and not by its weights."""
    inputs = result.get("inputs") or {}
    if "starting_setting" not in inputs:
        return dict(result)
    return {**result, "inputs": inputs | {"starting_weights": inputs["starting_setting"]}}


def code_identity(code: Mapping[str, str]) -> dict[str, str]:
    named: dict[str, list[str]] = {}
    for path, sha in code.items():
        named.setdefault(f"code {PurePath(path).name}", []).append(sha)
    return {name: "+".join(sorted(hashes)) for name, hashes in named.items()}


def named_inputs(result: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, str]:
    """The fingerprints under the names that the user gave, so that a message can say what has changed."""
    inputs = result.get("inputs") or {}
    named = dict(inputs.get("files") or {}) | dict(inputs.get("code") or {})
    if "starting_weights" in inputs:
        named[f"init_from={config['init_from']}"] = inputs["starting_weights"]
    elif "assets" in result and (sources := asset_sources(config["model"] | result.get("chosen", {}))):
        named[f"{sources} of task={config['task']}"] = result["assets"]  # each task fingerprints them in its own way
    return named


def asset_sources(model: Mapping[str, Any]) -> str:
    """The settings that name word vectors or a pretrained model, as in `model.vectors=words.txt`."""
    values = {f"model.{key}": model.get(key) for key in ("vectors", "encoder", "pretrained")}
    texts = {key: ",".join(value) if isinstance(value, list) else value for key, value in values.items() if value}
    return " or ".join(f"{key}={text}" for key, text in texts.items())
