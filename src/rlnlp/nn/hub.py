"""Loads and saves models with transformers, without its log messages and without running a model's own code."""

__lazy_modules__ = ["transformers"]

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import transformers

from rlnlp.errors import UserError

# These config keys make transformers import a hub kernel or read a pickle. `save_pretrained` never writes them.
_LOADS_CODE = re.compile(r'"(_?(?:attn|experts)_implementation(?:_internal)?|transformers_weights)":')


def fetch_tokenizer(source: str) -> Any:
    with loading(source) as transformers:
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    # Given no tokenizer files, transformers makes up a tokenizer that knows only the special tokens.
    if not getattr(tokenizer, "is_fast", False) or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise UserError(f"{source} has no usable tokenizer. Save its tokenizer.json beside its weights.")
    return tokenizer


def save_model(model: Any, tokenizer: Any, folder: Path) -> None:
    with _quiet_transformers():
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)


def check_saved(folder: Path) -> None:
    """Refuse a saved model whose config could load code, because a run folder may come from anyone."""
    if found := _LOADS_CODE.search(json.dumps(read_config(folder))):
        raise UserError(
            f"{folder / 'config.json'} sets {found[1]}, which could load code. Remove it to use this model."
        )


def local_folder(name_or_folder: str) -> Path | None:
    folder = Path(name_or_folder).expanduser()
    if name_or_folder and folder.is_dir():
        return folder
    if name_or_folder.startswith((".", "/", "~")) or len(folder.parts) not in (1, 2):
        raise UserError(
            f"There is no folder '{name_or_folder}'. An encoder is a folder written by save_pretrained, "
            "or a name on the Hugging Face hub, such as google-bert/bert-base-uncased."
        )
    return None


def read_config(folder: Path) -> dict[str, Any]:
    try:
        return json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"Could not read {folder / 'config.json'}: {error}") from error


@contextmanager
def loading(source: str) -> Iterator[Any]:
    with _quiet_transformers() as transformers:
        try:
            yield transformers
        except Exception as error:  # the hub, the file formats and the configs each have their own types
            reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
            advice = (
                "The folder needs a config, weights and a tokenizer, as written by save_pretrained."
                if Path(source).is_dir()
                else "Check the name and the network, or give a folder that holds the model."
            )
            raise UserError(f"Could not load the encoder {source}: {reason}. {advice}") from error


@contextmanager
def _quiet_transformers() -> Iterator[Any]:
    """Yield the transformers module, with its load reports, retry notices and progress bars turned off."""
    controls = transformers.utils.logging
    had_bars = controls.is_progress_bar_enabled()
    levels = {logger: logger.level for logger in map(logging.getLogger, ("transformers", "huggingface_hub"))}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    if had_bars:
        controls.disable_progress_bar()
    try:
        yield transformers
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
        if had_bars:
            controls.enable_progress_bar()
