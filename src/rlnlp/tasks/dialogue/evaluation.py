"""The paper's metrics, and others that tell a good conversation from a meaningless one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlnlp.data.buckets import Buckets
from rlnlp.data.corpus import Batch, Corpus
from rlnlp.metrics.dialogue import distinct, echo, new_turns, parroting, repetition, stop_reason, words
from rlnlp.nn.generation.language_model import LanguageModel
from rlnlp.nn.generation.text import Text
from rlnlp.tasks.dialogue.data.reader import Exchange
from rlnlp.tasks.dialogue.data.tokens import Tokens, situation, turn
from rlnlp.tasks.dialogue.models.agents import Agents
from rlnlp.tasks.dialogue.models.decoding import reply
from rlnlp.tasks.dialogue.models.situation import Situation
from rlnlp.tasks.dialogue.spec import DialogueSettings

MAX_UTTERANCES = 8  # the opening included
STOP_REASONS = ("dull", "repeated", "empty", "cap")
PAIRS_AT_ONCE = 512


class Simulated(NamedTuple):
    """A simulated conversation and the reason why it stopped."""

    turns: list[str]  # the opening first, and the turn that stopped it last
    stop: str

    @property
    def length(self) -> int:
        """The number of generated turns, without the one that stopped the conversation."""
        return len(self.turns) - 1 - (self.stop != "cap")


def spread(total: int, wanted: int) -> np.ndarray:
    return np.linspace(0, total - 1, min(total, wanted)).round().astype(np.int64)


def choose_openings(examples: Sequence[Exchange], count: int) -> list[Exchange]:
    """Pick evenly spaced exchanges. Those that start a conversation come first, and others fill up the count."""
    starts = [number for number, example in enumerate(examples) if len(example.turns) == 1]
    others = [number for number, example in enumerate(examples) if len(example.turns) > 1]
    numbers = [starts[at] for at in spread(len(starts), count)]
    numbers += [others[at] for at in spread(len(others), count - len(numbers))]
    return [examples[number] for number in sorted(numbers)]


def reply_scores(replies: Sequence[str], dull: Sequence[str]) -> dict[str, float]:
    phrases, said = {tuple(words(phrase)) for phrase in dull}, [tuple(words(text)) for text in replies]
    return {
        "distinct_1": distinct(replies, 1),
        "distinct_2": distinct(replies, 2),
        "dull_rate": 100 * fmean(each in phrases for each in said),
        "length": fmean(map(len, said)),
        "repetition": 100 * repetition(replies),
    }


@torch.no_grad()
def perplexity(model: LanguageModel, corpus: Corpus) -> float:
    """The perplexity of the replies per token, the end token included."""
    device = next(model.parameters()).device
    corpus = corpus.to(device)
    rows = Buckets(corpus).in_order(PAIRS_AT_ONCE)
    batches = (corpus.batch(torch.from_numpy(indices).to(device), widths) for indices, widths in rows)
    return perplexity_of([negative_log_likelihood(model, batch) for batch in batches])


def negative_log_likelihood(model: LanguageModel, batch: Batch, backward: bool = False) -> tuple[float, int]:
    """Return the summed loss and the token count of the replies or, if `backward`, of the turns that they answer."""
    source, target = supervised_pair(situation(batch), turn(batch, "reply"), backward)
    return -model.score(source, target).sum().item(), int(target.mask.sum())


def perplexity_of(batches: Sequence[tuple[float, int]]) -> float:
    total, count = map(sum, zip(*batches, strict=True))
    return math.exp(min(total / count, 700))


def supervised_pair(before: Situation, answer: Text, backward: bool) -> tuple[Text, Text]:
    return (answer, before.last) if backward else (before.source(), answer)


@dataclass(frozen=True)
class Simulation:
    """Simulates and scores conversations that start from these openings."""

    agents: Agents
    tokens: Tokens
    openings: list[str]

    @torch.no_grad()
    def run(self, model: LanguageModel, settings: DialogueSettings) -> tuple[list[Simulated], dict[str, float]]:
        """The model answers itself until each conversation stops.

        Scores of single replies are those of its first reply.
        """
        dull = {tuple(words(phrase)) for phrase in settings.dull}
        conversations, stops = [[opening] for opening in self.openings], ["cap"] * len(self.openings)
        unfinished, last = list(range(len(self.openings))), self._text(self.openings)
        before, first = Situation(Text(last.tokens, torch.zeros_like(last.mask)), last), None
        while unfinished and len(conversations[unfinished[0]]) < MAX_UTTERANCES:
            said = reply(model, self.agents.backward, before, settings)
            first = said if first is None else first
            for number, text in zip(unfinished, self.tokens.strings(said), strict=True):
                conversations[number].append(text)
                stops[number] = stop_reason(conversations[number], dull) or "cap"
            kept = [row for row, number in enumerate(unfinished) if stops[number] == "cap"]
            rows = torch.tensor(kept, dtype=torch.long, device=said.device)
            before = Situation(before.last, Text.closed(said, model.end)).rows(rows)
            unfinished = [unfinished[row] for row in kept]
        assert first is not None
        simulated = [Simulated(*pair) for pair in zip(conversations, stops, strict=True)]
        scores = {
            "turns": fmean(each.length for each in simulated),
            "repeating": 100 * fmean(new_turns(turns) < len(turns) - 1 for turns in conversations),
            "parroting": 100 * parroting(conversations),
        }
        scores |= self.judge([turns[1] for turns in conversations], settings)
        scores["unfinished"] = _percent(first[:, -1] != model.end)
        return simulated, scores | {f"stop_{why}": 100 * stops.count(why) / len(stops) for why in STOP_REASONS}

    @torch.no_grad()
    def judge(self, replies: Sequence[str], settings: DialogueSettings) -> dict[str, float]:
        """Score the replies.

        `fluency` is the supervised model's loss per token, and `echo` measures copying the opening.
        """
        said = self._text(replies)
        loss = -self.agents.supervised.score(self._text(self.openings), said).sum() / said.mask.sum()
        return reply_scores(replies, settings.dull) | {
            "echo": 100 * echo(self.openings, replies),
            "fluency": loss.item(),
        }

    def _text(self, turns: Sequence[str]) -> Text:
        return self.tokens.text(turns, self.agents.backward_trained.device)


def _percent(flags: Tensor) -> float:
    return 100 * flags.double().mean().item()
