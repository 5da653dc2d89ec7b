"""Hugging Face encoders: fetching, saving and running them. Nothing else in the package imports transformers."""

import hashlib
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from rlnlp.errors import UserError

# These add a 4-D mask to their attention scores as it is. Others, such as DeBERTa and ModernBERT, would misread it.
_TAKE_ADDITIVE_MASK = {"albert", "bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta"}
# These number their positions from just after the padding id.
_OFFSET_POSITIONS = {"camembert", "data2vec-text", "longformer", "mpnet", "roberta", "xlm-roberta", "xlm-roberta-xl"}
# Finite in half precision too, so a row that is all padding gives no NaN.
_MASKED_SCORE = -1e4
_SPAN_HEAD = "span_head.safetensors"
# With these, a config has transformers import a kernel from the hub or read a pickle. `save_pretrained` writes neither.
_LOADS_CODE = re.compile(r'"(_?(?:attn|experts)_implementation(?:_internal)?|transformers_weights)":')


def fetch_encoder(name_or_folder: str) -> tuple[Any, Any]:
    """A model in float32 and its fast tokenizer, from the Hugging Face hub or a folder."""
    source = str(_local_folder(name_or_folder) or name_or_folder)
    model = _load_model(source)
    with _loading(source) as transformers:
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    # Given no tokenizer files, transformers makes up a tokenizer that knows only the special tokens.
    if not getattr(tokenizer, "is_fast", False) or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise UserError(f"The encoder {source} has no usable tokenizer. Save its tokenizer.json beside its weights.")
    pieces, rows = len(tokenizer), model.get_input_embeddings().num_embeddings
    if pieces > rows:
        raise UserError(f"The tokenizer of {source} has {pieces:,} pieces, but its model has only {rows:,} embeddings.")
    return model, tokenizer


def save_encoder(name_or_folder: str, folder: Path) -> None:
    """Write everything that `load_encoder`, `load_tokenizer` and `max_pieces` need."""
    model, tokenizer = fetch_encoder(name_or_folder)
    if model.config.is_encoder_decoder:
        raise UserError(f"{name_or_folder} is an encoder-decoder. Choose an encoder, such as BERT or RoBERTa.")
    folder.mkdir(parents=True, exist_ok=True)
    with _quiet_transformers():
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)


def check_saved(folder: Path) -> None:
    """A run folder may come from anyone."""
    if found := _LOADS_CODE.search(json.dumps(_read_config(folder))):
        raise UserError(
            f"{folder / 'config.json'} sets {found[1]}, which could load code. Remove it to use this model."
        )


def load_encoder(folder: Path) -> nn.Module:
    """The saved model, in evaluation mode. Reads neither the network nor a pickle."""
    check_saved(folder)
    # ALBERT's activation is the tanh approximation of GELU, spelt out in eight kernels. PyTorch has it as one.
    fused = {"hidden_act": "gelu_pytorch_tanh"} if _read_config(folder).get("hidden_act") == "gelu_new" else {}
    return _load_model(str(folder), local_files_only=True, use_safetensors=True, **fused)


def save_reader(name_or_folder: str, folder: Path) -> None:
    """`save_encoder`, and the layer that scores spans too if the model was fine-tuned to answer questions."""
    save_encoder(name_or_folder, folder)
    source = str(_local_folder(name_or_folder) or name_or_folder)
    with _loading(source) as transformers, torch.random.fork_rng(devices=[]):
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        if type(config) not in transformers.MODEL_FOR_QUESTION_ANSWERING_MAPPING:
            return
        reader, report = transformers.AutoModelForQuestionAnswering.from_pretrained(
            source, num_labels=2, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
    if not report["missing_keys"]:
        safetensors.torch.save_file(_span_head(reader).state_dict(), folder / _SPAN_HEAD)


def load_span_head(folder: Path, size: int) -> nn.Linear:
    """Hidden states -> start and end logits: the layer that `save_reader` found, or else a fresh one."""
    head, path = nn.Linear(size, 2), folder / _SPAN_HEAD
    if path.exists():
        try:
            head.load_state_dict(safetensors.torch.load_file(path))
        except (OSError, RuntimeError, safetensors.SafetensorError) as error:
            raise UserError(f"Could not read {path}: {error}") from error
    return head


def export_reader(saved: Path, encoder: nn.Module, head: nn.Linear, folder: Path) -> None:
    """Write a folder for `AutoModelForQuestionAnswering`: those weights, with the saved config and tokenizer."""
    check_saved(saved)
    options = {"local_files_only": True, "trust_remote_code": False}
    with _loading(str(saved)) as transformers:
        # An encoder that was a classifier still has its number of labels, which here would count the span's two ends.
        reader = transformers.AutoModelForQuestionAnswering.from_pretrained(
            saved, num_labels=2, use_safetensors=True, **options
        )
        # `encode` gives segments to every model that has them, but ALBERT's tokenizer leaves them out unless asked.
        inputs = ["input_ids", *["token_type_ids"] * _has_segments(reader.config), "attention_mask"]
        tokenizer = transformers.AutoTokenizer.from_pretrained(saved, model_input_names=inputs, **options)
    trained = encoder.state_dict()
    reader.base_model.load_state_dict({name: trained[name] for name in reader.base_model.state_dict()})
    _span_head(reader).load_state_dict(head.state_dict())
    with _quiet_transformers():
        reader.save_pretrained(folder)
        tokenizer.save_pretrained(folder)


def load_tokenizer(folder: Path) -> Tokenizer:
    """The saved tokenizer, which neither pads nor truncates."""
    path = folder / "tokenizer.json"
    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # tokenizers raises nothing narrower
        raise UserError(f"Could not read {path}: {error}") from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def identify_encoder(name_or_folder: str) -> str:
    """For cache keys: a hash of a folder's files, or else the name on the hub."""
    folder = _local_folder(name_or_folder)
    if folder is None:
        return name_or_folder
    combined = hashlib.sha256()
    try:
        for path in sorted(filter(Path.is_file, folder.glob("[!.]*"))):
            with path.open("rb") as file:
                combined.update(bytes(path.relative_to(folder)) + hashlib.file_digest(file, "sha256").digest())
    except OSError as error:
        raise UserError(f"Could not read the encoder in {folder}: {error}") from error
    return combined.hexdigest()


def max_pieces(folder: Path) -> int:
    """The longest input that the saved encoder takes, special tokens included."""
    config = _read_config(folder)
    positions = config.get("max_position_embeddings") or config.get("n_positions")
    if positions is None:
        raise UserError(f"{folder / 'config.json'} does not give the longest input, max_position_embeddings.")
    offset = config.get("pad_token_id", 1) + 1 if config.get("model_type") in _OFFSET_POSITIONS else 0
    return int(positions - offset)


def encode(
    model: nn.Module, pieces: Tensor, segments: Tensor, mask: Tensor, all_layers: bool = False
) -> tuple[Tensor, ...]:
    """Hidden states [batch, piece, hidden]: the last alone, or the embeddings' and then every layer's.

    The inputs are [batch, piece], and `mask` is True at real pieces. Given a 2-D mask, transformers asks the device
    whether anything is padded, which a CUDA graph cannot record. So BERT's family gets its mask ready-made.
    """
    config: Any = model.config
    if config.model_type in _TAKE_ADDITIVE_MASK:
        attention_mask = (~mask[:, None, None, :]).to(next(model.parameters()).dtype) * _MASKED_SCORE
    else:
        attention_mask = mask.long()
    token_types = {"token_type_ids": segments} if _has_segments(config) else {}
    output = model(input_ids=pieces, attention_mask=attention_mask, output_hidden_states=all_layers, **token_types)
    # A model without layers records no hidden states.
    return tuple(output.hidden_states) if all_layers and output.hidden_states else (output.last_hidden_state,)


def _has_segments(config: Any) -> bool:
    return getattr(config, "type_vocab_size", 0) > 1


def _span_head(reader: nn.Module) -> nn.Linear:
    head = getattr(reader, "qa_outputs", None)
    if not isinstance(head, nn.Linear):
        raise UserError(f"{type(reader).__name__} does not score spans with one linear layer, as BERT's family does.")
    return head


def _local_folder(name_or_folder: str) -> Path | None:
    folder = Path(name_or_folder).expanduser()
    if name_or_folder and folder.is_dir():
        return folder
    if name_or_folder.startswith((".", "/", "~")) or len(folder.parts) not in (1, 2):
        raise UserError(
            f"There is no folder '{name_or_folder}'. An encoder is a folder written by save_pretrained, "
            "or a name on the Hugging Face hub, such as google-bert/bert-base-uncased."
        )
    return None


def _read_config(folder: Path) -> dict[str, Any]:
    try:
        return json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"Could not read {folder / 'config.json'}: {error}") from error


def _load_model(source: str, **options: Any) -> Any:
    # An absent pooler is drawn at random. That must not make a run depend on whether its cache was warm.
    with _loading(source) as transformers, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model, report = transformers.AutoModel.from_pretrained(
            source,
            dtype=torch.float32,
            trust_remote_code=False,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # refused below, by name
            **options,
        )
    unloaded = [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]
    if missing := sorted(name for name in unloaded if "pooler" not in name.split(".")):
        raise UserError(
            f"The weights in {source} do not fit its config: {len(missing)} are missing or of another shape, "
            f"such as {missing[0]}. They would start at random. Choose a complete checkpoint."
        )
    return model


@contextmanager
def _loading(source: str) -> Iterator[Any]:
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
    """The transformers module, with its load reports, retry notices and progress bars off for the time being."""
    import transformers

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
