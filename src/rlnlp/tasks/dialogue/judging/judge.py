"""Fluency and relevance under a language model that took no part in training."""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from rlnlp.errors import UserError
from rlnlp.metrics.dialogue import MAX_UTTERANCES
from rlnlp.nn.generation.hugging_face import Causal, check_agreement
from rlnlp.nn.generation.loading import attention_span, fetch_config, fetch_generator
from rlnlp.nn.generation.text import Text
from rlnlp.nn.hub import read_config
from rlnlp.tasks.dialogue.data.tokens import Tokens, newline_token
from rlnlp.tasks.dialogue.models.situation import Situation
from rlnlp.tasks.dialogue.models.turn_taking import turn_log_probs
from rlnlp.tasks.dialogue.spec import DialogueSettings, PretrainedSettings

MEASURES = ("fluency", "relevance")
_DEFAULT_JUDGE, _JUDGE_OF_GPT2 = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"
_MAX_TURN_TOKENS = 100
_CONVERSATIONS_AT_ONCE = 256

type Verdict = dict[str, float | None]  # None for a conversation in which nothing was said


def judge_name(settings: DialogueSettings, model_folder: Path) -> str | None:
    """The judge that the settings ask for. A model would favour text by its own family, so that is refused."""
    if settings.judge is None:
        return None
    family = read_config(model_folder)["model_type"] if isinstance(settings, PretrainedSettings) else None
    default = _JUDGE_OF_GPT2 if family == "gpt2" else _DEFAULT_JUDGE
    name = default if settings.judge == "auto" else settings.judge
    try:
        config = fetch_config(name)
    except UserError as error:
        raise UserError(
            f"{error} It is the judge of fluency and relevance, which model.judge=null turns off."
        ) from None
    if config.model_type == family:
        raise UserError(f"model.judge={name} is a {family} model, as the policy is. Name another, such as {default}.")
    if config.is_encoder_decoder:
        raise UserError(f"model.judge={name} is an encoder-decoder. Name a causal language model, such as {default}.")
    return name


class Judge:
    """A causal language model that reads a conversation as one turn to a line."""

    def __init__(self, name: str, device: torch.device) -> None:
        model, tokenizer = fetch_generator(name)
        end = newline_token(tokenizer) or tokenizer.eos_token_id
        limit = int(min(_MAX_TURN_TOKENS + 1, (attention_span(model.config) - 1) / MAX_UTTERANCES)) - 1
        tokenizer.backend_tokenizer.no_padding()
        tokenizer.backend_tokenizer.no_truncation()
        self._tokens, self._device = Tokens(tokenizer.backend_tokenizer, end, limit), device
        self._model = Causal(model, end, len(tokenizer))
        check_agreement(name, self._model)
        self._model.to(device)

    def __call__(self, conversations: Sequence[Sequence[str]]) -> list[Verdict]:
        """Both measures of each conversation, in nats per token of the turns after its opening."""
        return [verdict for part in batched(conversations, _CONVERSATIONS_AT_ONCE) for verdict in self._verdicts(part)]

    @torch.no_grad()
    def _verdicts(self, conversations: Sequence[Sequence[str]]) -> list[Verdict]:
        turns = self._encode(conversations)
        opening = Situation.after_opening(turns.rows((slice(None), 0)))
        replies = turns.rows((slice(None), None, slice(1, None)))
        in_context = turn_log_probs(self._model, opening, replies, MAX_UTTERANCES)[:, 0]
        alone = self._log_probs_alone(replies.flat()).view_as(in_context)
        is_word = turns.mask & (turns.tokens != self._model.end)
        is_counted = is_word[:, 1:]
        is_original = is_counted & ~copied(Text(turns.tokens, is_word))[:, 1:]
        sums = [-alone.where(is_counted, 0), (in_context - alone).where(is_original, 0), is_counted]
        rows = zip(*(part.sum((1, 2)).tolist() for part in sums), strict=True)
        return [
            {"fluency": loss / count, "relevance": gain / count} if count else dict.fromkeys(MEASURES)
            for loss, gain, count in rows
        ]

    def _encode(self, conversations: Sequence[Sequence[str]]) -> Text:
        """The turns [N, MAX_UTTERANCES, T]. Those that a shorter conversation lacks are masked."""
        filled = [turn for turns in conversations for turn in (*turns, *[""] * (MAX_UTTERANCES - len(turns)))]
        tokens, mask = (part.unflatten(0, (len(conversations), -1)) for part in self._tokens.text(filled, self._device))
        is_said = torch.arange(MAX_UTTERANCES) < torch.tensor([len(turns) for turns in conversations])[:, None]
        return Text(tokens, mask & is_said.to(self._device)[..., None])

    def _log_probs_alone(self, turns: Text) -> Tensor:
        """Each distinct turn is read once, after an empty line."""
        distinct, kinds = turns.tokens.unique(dim=0, return_inverse=True)
        empty_line = self._tokens.text([""] * len(distinct), self._device)
        return self._model.score(empty_line, Text.generated(distinct, self._model.end))[kinds]


def copied(turns: Text) -> Tensor:
    """Which tokens of the turns [N, K, T] are part of a pair of tokens that an earlier turn has too."""
    tokens, (_, count, width) = turns.tokens, turns.tokens.shape
    pairs = (tokens[..., :-1] * (tokens.max() + 1) + tokens[..., 1:]).where(turns.mask[..., 1:], -1).flatten(1)
    numbers = torch.arange(count, device=tokens.device).repeat_interleave(width - 1)
    is_repeat = ((pairs[:, :, None] == pairs[:, None]) & (numbers[:, None] > numbers)).any(2) & (pairs >= 0)
    is_repeat = is_repeat.view(len(tokens), count, width - 1)
    no_pair = torch.zeros_like(turns.mask[..., :1])
    return torch.cat([is_repeat, no_pair], 2) | torch.cat([no_pair, is_repeat], 2)


def mean_verdict(verdicts: Sequence[Verdict]) -> dict[str, float]:
    found = {name: [value for verdict in verdicts if (value := verdict[name]) is not None] for name in MEASURES}
    return {name: fmean(values) for name, values in found.items() if values}
