"""Saves a Hugging Face language model among a run's assets, and loads it from there."""

from pathlib import Path

from rlnlp.errors import UserError
from rlnlp.nn.generation.hugging_face import as_language_model, check_agreement
from rlnlp.nn.generation.language_model import LanguageModel
from rlnlp.nn.generation.loading import attention_span, fetch_generator, load_generator
from rlnlp.nn.generation.lora import add_adapter
from rlnlp.nn.hub import save_model
from rlnlp.runs.atomic import read_json, write_json
from rlnlp.tasks.dialogue.data.tokens import newline_token
from rlnlp.tasks.dialogue.spec import PretrainedSettings


def save_language_model(settings: PretrainedSettings, folder: Path) -> None:
    name = settings.pretrained
    model, tokenizer = fetch_generator(name)
    end = tokenizer.eos_token_id
    if settings.turn_separator == "newline" and not model.config.is_encoder_decoder:
        end = newline_token(tokenizer) or end
    if end is None:
        raise UserError(f"{name} has no end-of-text token, so it could not end a turn. Choose a model that generates.")
    check_agreement(name, as_language_model(model, end, len(tokenizer)))
    save_model(model, tokenizer, folder)
    write_json(folder / "speaker.json", {"end": end})


def end_token(folder: Path) -> int:
    return int(read_json(folder / "speaker.json")["end"])


def load_language_model(settings: PretrainedSettings, model_folder: Path, vocabulary_size: int) -> LanguageModel:
    model = load_generator(model_folder)
    longest = max(settings.max_turn_tokens, settings.max_reply_tokens) + 1
    needed = longest * (settings.context_turns + (not model.config.is_encoder_decoder))
    if needed > (positions := attention_span(model.config)):
        raise UserError(
            f"{settings.pretrained} reads {positions} tokens, and these turns may need {needed}. "
            "Lower model.context_turns, or model.max_turn_tokens and model.max_reply_tokens."
        )
    if settings.lora.rank:
        add_adapter(model, settings.lora)
    return as_language_model(model, end_token(model_folder), vocabulary_size)
