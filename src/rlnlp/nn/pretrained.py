"""Hugging Face encoders: fetching, saving and running them."""

import hashlib
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from rlnlp.errors import UserError
from rlnlp.nn.hub import check_saved, fetch_tokenizer, loading, local_folder, read_config, save_model

# These models add a 4-D mask to their attention scores unchanged. DeBERTa, ModernBERT and others would misread it.
# They are also the ones known never to wait for the host, as a CUDA graph requires.
_TAKE_ADDITIVE_MASK = {"albert", "bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta"}
# The position ids of these models start just after the padding id.
_OFFSET_POSITIONS = {"camembert", "data2vec-text", "longformer", "mpnet", "roberta", "xlm-roberta", "xlm-roberta-xl"}
# This is finite in half precision too, so a row that is all padding gives no NaN.
_MASKED_SCORE = -1e4
_SPAN_HEAD = "span_head.safetensors"


def fetch_encoder(name_or_folder: str) -> tuple[Any, Any]:
    """A model in float32 and its fast tokenizer, from the Hugging Face hub or a folder."""
    source = str(local_folder(name_or_folder) or name_or_folder)
    model = _load_model(source)
    tokenizer = fetch_tokenizer(source)
    subwords, rows = len(tokenizer), model.get_input_embeddings().num_embeddings
    if subwords > rows:
        raise UserError(
            f"The tokenizer of {source} has {subwords:,} subword tokens, but its model has only {rows:,} embeddings."
        )
    return model, tokenizer


def save_encoder(name_or_folder: str, folder: Path) -> None:
    """Write everything that `load_encoder`, `load_tokenizer` and `max_input_length` need."""
    model, tokenizer = fetch_encoder(name_or_folder)
    if model.config.is_encoder_decoder:
        raise UserError(f"{name_or_folder} is an encoder-decoder. Choose an encoder, such as BERT or RoBERTa.")
    folder.mkdir(parents=True, exist_ok=True)
    save_model(model, tokenizer, folder)


def load_encoder(folder: Path) -> nn.Module:
    """Load the saved model in evaluation mode. This never downloads anything or reads a pickle."""
    check_saved(folder)
    # ALBERT's activation is the tanh approximation of GELU, spelt out in eight kernels. PyTorch has it as one.
    fused = {"hidden_act": "gelu_pytorch_tanh"} if read_config(folder).get("hidden_act") == "gelu_new" else {}
    model = _load_model(str(folder), local_files_only=True, use_safetensors=True, **fused)
    model.capturable = model.config.model_type in _TAKE_ADDITIVE_MASK  # read by the training step's `is_capturable`
    return model


def save_reader(name_or_folder: str, folder: Path) -> None:
    """Save the encoder, and also its span head if the model was fine-tuned for question answering."""
    save_encoder(name_or_folder, folder)
    source = str(local_folder(name_or_folder) or name_or_folder)
    with loading(source) as transformers, torch.random.fork_rng(devices=[]):
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        if type(config) not in transformers.MODEL_FOR_QUESTION_ANSWERING_MAPPING:
            return
        reader, report = transformers.AutoModelForQuestionAnswering.from_pretrained(
            source, num_labels=2, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
    if not report["missing_keys"]:
        safetensors.torch.save_file(_span_head(reader).state_dict(), folder / _SPAN_HEAD)


def load_span_head(folder: Path, size: int) -> nn.Linear:
    """Return the layer from hidden states to start and end logits: the one that `save_reader` found, or a new one."""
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
    with loading(str(saved)) as transformers:
        # An encoder that was a classifier keeps its number of labels, but a reader needs two: the start and the end.
        reader = transformers.AutoModelForQuestionAnswering.from_pretrained(
            saved, num_labels=2, use_safetensors=True, **options
        )
        # `encode` passes token type ids to every model that has them, but ALBERT's tokenizer omits them by default.
        inputs = ["input_ids", *["token_type_ids"] * _has_token_types(reader.config), "attention_mask"]
        tokenizer = transformers.AutoTokenizer.from_pretrained(saved, model_input_names=inputs, **options)
    trained = encoder.state_dict()
    reader.base_model.load_state_dict({name: trained[name] for name in reader.base_model.state_dict()})
    _span_head(reader).load_state_dict(head.state_dict())
    save_model(reader, tokenizer, folder)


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
    """Identify the encoder for a cache key: a folder by the hash of its files, and a hub model by its name."""
    folder = local_folder(name_or_folder)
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


def max_input_length(folder: Path) -> int:
    """The longest input that the saved encoder takes, special tokens included."""
    config = read_config(folder)
    positions = config.get("max_position_embeddings") or config.get("n_positions")
    if positions is None:
        raise UserError(f"{folder / 'config.json'} does not give the longest input, max_position_embeddings.")
    offset = config.get("pad_token_id", 1) + 1 if config.get("model_type") in _OFFSET_POSITIONS else 0
    return int(positions - offset)


def encode(
    model: nn.Module, input_ids: Tensor, token_type_ids: Tensor, mask: Tensor, all_layers: bool = False
) -> tuple[Tensor, ...]:
    """Return the last hidden states [batch, token, hidden], or with `all_layers` the embeddings and every layer's.

    The inputs are [batch, token], and `mask` is True at real tokens. Given a 2-D mask, transformers asks the device
    whether anything is padded, which a CUDA graph cannot record. BERT's family therefore gets a 4-D mask.
    """
    config: Any = model.config
    if config.model_type in _TAKE_ADDITIVE_MASK:
        attention_mask = (~mask[:, None, None, :]).to(next(model.parameters()).dtype) * _MASKED_SCORE
    else:
        attention_mask = mask.long()
    token_types = {"token_type_ids": token_type_ids} if _has_token_types(config) else {}
    output = model(input_ids=input_ids, attention_mask=attention_mask, output_hidden_states=all_layers, **token_types)
    # A model without layers records no hidden states.
    return tuple(output.hidden_states) if all_layers and output.hidden_states else (output.last_hidden_state,)


def _has_token_types(config: Any) -> bool:
    return getattr(config, "type_vocab_size", 0) > 1


def _span_head(reader: nn.Module) -> nn.Linear:
    head = getattr(reader, "qa_outputs", None)
    if not isinstance(head, nn.Linear):
        raise UserError(f"{type(reader).__name__} does not score spans with one linear layer, as BERT's family does.")
    return head


def _load_model(source: str, **options: Any) -> Any:
    # A missing pooler is initialised at random. That must not make a run depend on whether its cache was warm.
    with loading(source) as transformers, torch.random.fork_rng(devices=[]):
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
