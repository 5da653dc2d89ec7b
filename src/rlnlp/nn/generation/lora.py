"""LoRA adapters, through PEFT."""

import warnings
from pathlib import Path
from typing import Any

from torch import nn

from rlnlp.errors import UserError
from rlnlp.nn.generation.lora_settings import LoraSettings


def add_adapter(model: Any, settings: LoraSettings) -> Any:
    """Freeze the model and put an adapter into it. The result is PEFT's wrapper, which only `save_adapter` needs."""
    import peft  # it takes seconds to import

    assert settings.rank
    config = peft.LoraConfig(
        task_type="SEQ_2_SEQ_LM" if model.config.is_encoder_decoder else "CAUSAL_LM",
        r=settings.rank,
        lora_alpha=settings.alpha or 2 * settings.rank,
        target_modules=settings.target_modules,
    )
    try:
        with warnings.catch_warnings(action="ignore"):  # that it has transposed the layers of GPT-2, as it should
            wrapper = peft.get_peft_model(model, config)
    except ValueError as error:
        raise UserError(f"model.lora.target_modules={settings.target_modules} does not fit: {error}") from error
    if type(model.get_output_embeddings()) is not nn.Linear:
        raise UserError("model.lora.target_modules cannot include the output layer.")
    return wrapper


def save_adapter(wrapper: Any, pretrained: str, folder: Path) -> None:
    """The adapter names the model that the user gave, and not the run's own copy of it."""
    source = Path(pretrained).expanduser()
    base = str(source.absolute()) if source.is_dir() else pretrained
    wrapper.peft_config["default"].base_model_name_or_path = base
    wrapper.get_base_model().config.name_or_path = base  # for the model card
    wrapper.save_pretrained(folder, save_embedding_layers=False)
