"""Hugging Face encoder-decoders and causal models as `LanguageModel`s that generate with a key-value cache."""

import inspect
from typing import Any, NamedTuple, override

import torch
from torch import Tensor
from torch.nn import functional as F

from rlnlp.errors import UserError
from rlnlp.nn.generation.language_model import MAX_ROWS, LanguageModel
from rlnlp.nn.generation.output_layer import token_log_probs
from rlnlp.nn.generation.text import Text
from rlnlp.nn.shapes import needed_width

# Finite in half precision too, so that a position with nothing to attend to gives no NaN.
_MASKED_SCORE = -1e4
# This is in nats. Rounding changes a log-probability by far less, and a missing scale factor by far more.
_TOLERANCE = 0.02
# Tokens times the hidden size. A CPU's matrix products are at full speed by then, and larger chunks only add padding.
_CPU_CHUNK = 2**19


class _State(NamedTuple):
    cache: Any
    seen: Tensor  # [N, positions so far], False at padding
    memory: Tensor | None = None  # the encoder's output, if there is an encoder
    memory_mask: Tensor | None = None


class HuggingFaceModel(LanguageModel):
    """The output layer, cache and attention masks that both kinds of Hugging Face model share."""

    def __init__(self, model: Any, end: int, vocabulary_size: int) -> None:
        super().__init__(vocabulary_size, model.get_output_embeddings().in_features, end)
        self.model = model
        self.scale = 1.0
        # LayerDrop picks the layers to skip in Python, so a CUDA graph would skip the same ones at every step.
        self.capturable = not any(getattr(part, "layerdrop", 0) for part in model.modules())

    @override
    def select(self, state: _State, rows: Tensor) -> _State:
        if state.cache is not None:
            state.cache.reorder_cache(rows)
        return _State._make([state.cache, *(None if part is None else part[rows] for part in state[1:])])

    @override
    def logits(self, hidden: Tensor, state: _State, rows: Tensor | slice) -> Tensor:
        # The output layer may have more rows than the tokenizer has tokens. Those could never be decoded.
        return F.linear(hidden * self.scale, *self._output_layer())[:, : self.vocabulary_size]

    @override
    def _sources_at_once(self, targets: Text) -> int:
        targets_per_source = len(targets.flat().tokens) // len(targets.tokens)
        rows = MAX_ROWS[targets.tokens.device.type]
        if targets.tokens.is_cpu:
            rows = min(rows, _CPU_CHUNK // (self.hidden_size * needed_width(targets.mask)))
        return max(1, rows // targets_per_source)

    @override
    def _token_log_probs(
        self, hidden: Tensor, state: _State, rows: Tensor, tokens: Tensor, temperature: float, recompute: bool
    ) -> Tensor:
        weight, bias = self._output_layer()
        bias = None if bias is None else bias / temperature
        return token_log_probs(hidden * (self.scale / temperature), weight, bias, tokens, self.vocabulary_size)

    def _output_layer(self) -> tuple[Tensor, Tensor | None]:
        head = self.model.get_output_embeddings()
        extra = getattr(self.model, "final_logits_bias", None)  # BART's, whose head has no bias of its own
        return head.weight, head.bias if extra is None else extra[0]

    def _additive_mask(self, allowed: Tensor) -> Tensor:
        """Given a 2-D mask, transformers asks the device whether anything is padded, which a graph cannot record."""
        return (~allowed[:, None]).to(self.model.dtype) * _MASKED_SCORE

    def _causal_mask(self, seen: Tensor, new: int) -> Tensor:
        positions = torch.arange(seen.shape[1], device=seen.device)
        return self._additive_mask(seen[:, None] & (positions <= positions[-new:, None]))


class Causal(HuggingFaceModel):
    """A decoder-only model. The source's last end token is the first input of the target."""

    continues = True

    @override
    def read(self, source: Text) -> _State:
        tokens, mask = source.packed(padding_first=True)
        # In pretraining a document starts after an end token, so the source's last one is moved to the front.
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
            attention_mask=self._causal_mask(seen, new),
            position_ids=self._positions(seen)[:, -new:],
        )
        return hidden, _State(cache, seen)

    def _positions(self, seen: Tensor) -> Tensor:
        """The padding after a target may reach beyond the model's last position, though the target itself fits."""
        count = getattr(self.model.config, "max_position_embeddings", None)
        return (seen.cumsum(1) - 1).clamp(0, count - 1 if count else None)


class Continuing(Causal):
    """A decoder-only model that continues its source as it is. The source's last token is the target's first input."""

    @override
    def read(self, source: Text) -> _State:
        is_before_last = source.mask.cumsum(1) < source.mask.sum(1, keepdim=True)
        tokens, mask = Text(source.tokens, source.mask & is_before_last).packed(padding_first=True)
        return self._run(None, mask[:, :0], tokens, mask)[1]

    @override
    def first_inputs(self, source: Text) -> Tensor:
        return source.tokens.gather(1, source.mask.cumsum(1).argmax(1, keepdim=True))[:, 0]


class EncoderDecoder(HuggingFaceModel):
    """A sequence-to-sequence model, such as T5 or BART."""

    def __init__(self, model: Any, end: int, vocabulary_size: int) -> None:
        super().__init__(model, end, vocabulary_size)
        self.start = model.config.decoder_start_token_id
        if getattr(model.config, "scale_decoder_outputs", False):  # T5's
            self.scale = self.hidden_size**-0.5

    @override
    def read(self, source: Text) -> _State:
        tokens, mask = source.packed(padding_first=False)
        memory = self.model.get_encoder()(input_ids=tokens, attention_mask=self._additive_mask(mask[:, None]))[0]
        return _State(None, mask[:, :0], memory, mask)

    @override
    def advance(self, state: _State, tokens: Tensor) -> tuple[Tensor, _State]:
        assert state.memory_mask is not None
        seen = F.pad(state.seen, (0, tokens.shape[1]), value=True)
        hidden, cache = _with_cache(
            self.model.get_decoder(),
            state.cache,
            input_ids=tokens,
            attention_mask=self._causal_mask(seen, tokens.shape[1]),
            encoder_hidden_states=state.memory,
            encoder_attention_mask=self._additive_mask(state.memory_mask[:, None].expand(-1, tokens.shape[1], -1)),
        )
        return hidden, state._replace(cache=cache, seen=seen)

    @override
    def encoded(self, source: Text) -> tuple[Tensor, Tensor]:
        _, _, memory, mask = self.read(source)
        assert memory is not None and mask is not None
        return memory, mask


def as_language_model(model: Any, end: int, vocabulary_size: int) -> HuggingFaceModel:
    """Wrap a Hugging Face model. `end` is the id of its end token."""
    return (EncoderDecoder if model.config.is_encoder_decoder else Causal)(model, end, vocabulary_size)


@torch.no_grad()
def check_agreement(name: str, wrapper: HuggingFaceModel) -> None:
    """Refuse an architecture whose own log-probabilities differ from ours, as after an extra output step."""
    end, ids = wrapper.end, [token for token in range(5, 9) if token != wrapper.end][:3]
    source = Text.generated(torch.tensor([[*ids, end], [ids[0], end, end, end]]), end)
    target = Text.generated(torch.tensor([[*ids, end]] * 2), end)
    if isinstance(wrapper, Causal):
        whole = torch.tensor([[end, ids[0], end, *ids]])
        logits = wrapper.model(input_ids=whole, attention_mask=torch.ones_like(whole)).logits[0, 2:]
    else:
        inputs = {"input_ids": [ids[0], end], "decoder_input_ids": [wrapper.start, *ids]}
        logits = wrapper.model(**{key: torch.tensor([value]) for key, value in inputs.items()}).logits[0]
    wanted = -F.cross_entropy(logits[:, : wrapper.vocabulary_size], target.tokens[1], reduction="none")
    try:
        # Scoring and sampling each compute the output layer in their own way.
        scored = wrapper.score(source, target)[1]
        offered, _ = wrapper.next_log_probs(wrapper.read(source), wrapper.first_inputs(source))
        found = torch.cat([scored, offered[1, ids[:1]]])
        agrees = torch.allclose(found, torch.cat([wanted, wanted[:1]]), atol=_TOLERANCE)
    except (AttributeError, RuntimeError, TypeError, ValueError):
        agrees = False
    if not agrees:
        raise UserError(
            f"{name} is a {wrapper.model.config.model_type} model, whose probabilities this task cannot reproduce. "
            "GPT-2, Llama, T5 and BART models work."
        )


def _with_cache(stack: Any, cache: Any, **inputs: Tensor | None) -> tuple[Tensor, Any]:
    # transformers renamed the argument within the versions that we support.
    name = "cache" if "cache" in inspect.signature(stack.forward).parameters else "past_key_values"
    output = stack(**inputs, **{name: cache}, use_cache=True)
    return output.last_hidden_state, output[name]
