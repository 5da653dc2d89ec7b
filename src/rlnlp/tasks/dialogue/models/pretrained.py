"""Hugging Face encoder-decoders and causal language models as speakers, generating with a key-value cache."""

import inspect
from pathlib import Path
from typing import Any, NamedTuple, override

import torch
from torch import Tensor
from torch.nn import functional as F

from rlnlp.errors import UserError
from rlnlp.nn.generators import fetch_generator, load_generator
from rlnlp.nn.hub import save_model
from rlnlp.runs.atomic import read_json, write_json
from rlnlp.tasks.dialogue.models.speaker import Speaker
from rlnlp.tasks.dialogue.models.text import Text
from rlnlp.tasks.dialogue.spec import PretrainedSettings

# Finite in half precision too, so that a position with nothing to attend to gives no NaN.
_MASKED_SCORE = -1e4
# In nats. A sum in another order moves a log-probability far less than this, and a missing scale far more.
_TOLERANCE = 0.02


class _State(NamedTuple):
    cache: Any
    seen: Tensor  # [N, positions so far], False at padding
    memory: Tensor | None = None  # the encoder's output, if there is an encoder
    memory_mask: Tensor | None = None


class _Pretrained(Speaker):
    def __init__(self, model: Any, end: int, vocabulary: int) -> None:
        super().__init__()
        self.model, self.start, self.end = model, end, end
        # A table may have more rows than the tokenizer has tokens. Those could never be written out.
        self.vocabulary, self.size = vocabulary, model.get_output_embeddings().in_features
        self.scale = 1.0

    @override
    def select(self, state: _State, rows: Tensor) -> _State:
        if state.cache is not None:
            state.cache.reorder_cache(rows)
        return _State._make([state.cache, *(None if part is None else part[rows] for part in state[1:])])

    @override
    def logits(self, hidden: Tensor, state: _State, rows: Tensor | slice) -> Tensor:
        head = self.model.get_output_embeddings()
        logits = head(hidden * self.scale)
        if hasattr(self.model, "final_logits_bias"):  # BART's
            logits = logits + self.model.final_logits_bias
        return logits[:, : self.vocabulary]

    def _scores(self, allowed: Tensor) -> Tensor:
        """Given a 2-D mask, transformers asks the device whether anything is padded, which a graph cannot record."""
        return (~allowed[:, None]).to(self.model.dtype) * _MASKED_SCORE

    def _causal(self, seen: Tensor, new: int) -> Tensor:
        positions = torch.arange(seen.shape[1], device=seen.device)
        return self._scores(seen[:, None] & (positions <= positions[-new:, None]))


class Causal(_Pretrained):
    """Reads the turns and writes the reply as one sequence. The source's last `end` is the reply's first input."""

    @override
    def read(self, source: Text) -> _State:
        tokens, mask = source.packed(padding_first=True)
        # Every conversation starts after an `end`, as a document does in pretraining. It takes the last one's place.
        return self._run(None, mask[:, :0], tokens.roll(1, 1).where(mask.cumsum(1) > 1, self.end), mask)[1]

    @override
    def advance(self, state: _State, tokens: Tensor) -> tuple[Tensor, _State]:
        return self._run(state.cache, state.seen, tokens, torch.ones_like(tokens, dtype=torch.bool))

    @override
    def encoded(self, source: Text) -> tuple[Tensor, Tensor]:
        tokens, mask = source.packed(padding_first=True)
        return self._run(None, mask[:, :0], tokens, mask)[0], mask

    def _run(self, cache: Any, seen: Tensor, tokens: Tensor, mask: Tensor) -> tuple[Tensor, _State]:
        seen, new = torch.cat([seen, mask], 1), tokens.shape[1]
        hidden, cache = _with_cache(
            self.model.base_model,
            cache,
            input_ids=tokens,
            attention_mask=self._causal(seen, new),
            position_ids=(seen.cumsum(1)[:, -new:] - 1).clamp_min(0),
        )
        return hidden, _State(cache, seen)


class EncoderDecoder(_Pretrained):
    def __init__(self, model: Any, end: int, vocabulary: int) -> None:
        super().__init__(model, end, vocabulary)
        self.start = model.config.decoder_start_token_id
        if getattr(model.config, "scale_decoder_outputs", False):  # T5's
            self.scale = self.size**-0.5

    @override
    def read(self, source: Text) -> _State:
        tokens, mask = source.packed(padding_first=False)
        memory = self.model.get_encoder()(input_ids=tokens, attention_mask=self._scores(mask[:, None]))[0]
        return _State(None, mask[:, :0], memory, mask)

    @override
    def advance(self, state: _State, tokens: Tensor) -> tuple[Tensor, _State]:
        assert state.memory_mask is not None
        seen = F.pad(state.seen, (0, tokens.shape[1]), value=True)
        hidden, cache = _with_cache(
            self.model.get_decoder(),
            state.cache,
            input_ids=tokens,
            attention_mask=self._causal(seen, tokens.shape[1]),
            encoder_hidden_states=state.memory,
            encoder_attention_mask=self._scores(state.memory_mask[:, None].expand(-1, tokens.shape[1], -1)),
        )
        return hidden, state._replace(cache=cache, seen=seen)

    @override
    def encoded(self, source: Text) -> tuple[Tensor, Tensor]:
        _, _, memory, mask = self.read(source)
        assert memory is not None and mask is not None
        return memory, mask


def save_speaker(name: str, folder: Path) -> None:
    model, tokenizer = fetch_generator(name)
    if tokenizer.eos_token_id is None:
        raise UserError(f"{name} has no end-of-text token, so it could not end a turn. Choose a model that generates.")
    _check_agreement(name, _speaker(model, tokenizer.eos_token_id, len(tokenizer)))
    save_model(model, tokenizer, folder)
    write_json(folder / "speaker.json", {"end": tokenizer.eos_token_id})


def end_token(folder: Path) -> int:
    return int(read_json(folder / "speaker.json")["end"])


def load_speaker(folder: Path, settings: PretrainedSettings, vocabulary: int) -> Speaker:
    model = load_generator(folder)
    longest = max(settings.max_turn_tokens, settings.max_reply_tokens) + 1
    needed = longest * (2 if model.config.is_encoder_decoder else 3)
    if needed > (positions := getattr(model.config, "max_position_embeddings", None) or needed):
        raise UserError(
            f"{settings.pretrained} reads {positions} tokens, and these turns may need {needed}. "
            "Lower model.max_turn_tokens and model.max_reply_tokens."
        )
    return _speaker(model, end_token(folder), vocabulary)


def _speaker(model: Any, end: int, vocabulary: int) -> _Pretrained:
    return (EncoderDecoder if model.config.is_encoder_decoder else Causal)(model, end, vocabulary)


@torch.no_grad()
def _check_agreement(name: str, speaker: _Pretrained) -> None:
    """An architecture may do more after its last layer than this file knows of. Then it is refused, not misread."""
    end, said = speaker.end, [token for token in range(5, 9) if token != speaker.end][:3]
    source = Text.spoken(torch.tensor([[*said, end], [said[0], end, end, end]]), end)
    target = Text.spoken(torch.tensor([[*said, end]] * 2), end)
    if isinstance(speaker, Causal):
        logits = speaker.model(input_ids=torch.tensor([[end, said[0], end, *said]])).logits[0, 2:]
    else:
        inputs = {"input_ids": [said[0], end], "decoder_input_ids": [speaker.start, *said]}
        logits = speaker.model(**{key: torch.tensor([value]) for key, value in inputs.items()}).logits[0]
    wanted = -F.cross_entropy(logits[:, : speaker.vocabulary], target.tokens[1], reduction="none")
    try:
        agrees = torch.allclose(speaker.score(source, target)[1], wanted, atol=_TOLERANCE)
    except (AttributeError, RuntimeError, TypeError, ValueError):
        agrees = False
    if not agrees:
        raise UserError(
            f"{name} is a {speaker.model.config.model_type} model, whose probabilities this task cannot reproduce. "
            "GPT-2, Llama, T5 and BART models work."
        )


def _with_cache(stack: Any, cache: Any, **inputs: Tensor | None) -> tuple[Tensor, Any]:
    # transformers renamed the argument within the versions that we support.
    name = "cache" if "cache" in inspect.signature(stack.forward).parameters else "past_key_values"
    output = stack(**inputs, **{name: cache}, use_cache=True)
    return output.last_hidden_state, output[name]
