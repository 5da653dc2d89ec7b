"""Loads the Hugging Face models that write text: encoder-decoders and causal language models."""

import math
from pathlib import Path
from typing import Any

import torch

from rlnlp.errors import UserError
from rlnlp.nn.hub import check_saved, fetch_tokenizer, loading, local_folder


def fetch_generator(name_or_folder: str) -> tuple[Any, Any]:
    """A model in float32 and its fast tokenizer, from the Hugging Face hub or a folder."""
    source = str(local_folder(name_or_folder) or name_or_folder)
    return _load(source), fetch_tokenizer(source)


def fetch_config(name_or_folder: str) -> Any:
    source = str(local_folder(name_or_folder) or name_or_folder)
    with loading(source) as transformers:
        return transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)


def load_generator(folder: Path) -> Any:
    """The saved model, in evaluation mode. This never downloads anything or reads a pickle."""
    check_saved(folder)
    return _load(str(folder), local_files_only=True, use_safetensors=True)


def attention_span(config: Any) -> float:
    """The most tokens that the model may be given. Our attention masks let every token see all the earlier ones."""
    limit = getattr(config, "max_position_embeddings", None) or math.inf
    if getattr(config, "sliding_window", None) and getattr(config, "use_sliding_window", True):
        return min(limit, config.sliding_window)
    return limit


def _load(source: str, **options: Any) -> Any:
    config = fetch_config(source)
    with loading(source) as transformers:
        if getattr(config, "activation_function", None) == "gelu_new":
            config.activation_function = "gelu_pytorch_tanh"  # the same function, as one kernel and not eight
        auto = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
        model, report = auto.from_pretrained(
            source, config=config, dtype=torch.float32, trust_remote_code=False, output_loading_info=True, **options
        )
    if missing := sorted(report["missing_keys"]):
        raise UserError(f"{source} cannot generate text: it has no weights for {missing[0]}.")
    return model
