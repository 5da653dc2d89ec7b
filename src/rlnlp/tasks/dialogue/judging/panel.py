"""Puts a model's conversations and people's, from the same openings, through the same measures."""

from collections.abc import Sequence
from dataclasses import dataclass

from rlnlp.tasks.dialogue.data.reader import Exchange
from rlnlp.tasks.dialogue.data.tokens import Tokens
from rlnlp.tasks.dialogue.judging.judge import Judge, mean_verdict
from rlnlp.tasks.dialogue.judging.simulation import counted_scores, simulate
from rlnlp.tasks.dialogue.models.decoding import Decoder
from rlnlp.training.devices import autocast
from rlnlp.training.task import Evaluation, Prediction


@dataclass(frozen=True)
class Panel:
    """Without a judge, it has only the measures that count words. `precision` is the speaker's, not the judge's."""

    tokens: Tokens
    human: list[list[Exchange]]  # each conversation's exchanges, in order
    judge: Judge | None
    precision: str

    @property
    def openings(self) -> list[Exchange]:
        return [exchanges[0] for exchanges in self.human]

    def of_model(self, decoder: Decoder) -> Evaluation:
        with autocast(next(decoder.model.parameters()).device, self.precision):
            conversations, stops, scores = simulate(decoder, self.tokens, self.openings)
        pairs = zip(conversations, stops, strict=True)
        return self._judged([{"reply": turns[1], "conversation": turns, "stop": stop} for turns, stop in pairs], scores)

    def of_people(self, dull: Sequence[str]) -> Evaluation:
        """An opening from the middle of a conversation that is already counted is left out."""
        conversations, counted = [], set[Exchange]()
        for exchanges in self.human:
            if exchanges[0] not in counted:
                conversations.append([exchanges[0].turns[-1], *(exchange.reply or "" for exchange in exchanges)])
                counted.update(exchanges)
        return self._judged([{"conversation": turns} for turns in conversations], counted_scores(conversations, dull))

    def _judged(self, rows: list[Prediction], scores: dict[str, float]) -> Evaluation:
        if self.judge is None:
            return Evaluation(rows, scores)
        verdicts = self.judge([row["conversation"] for row in rows])
        rows = [row | verdict for row, verdict in zip(rows, verdicts, strict=True)]
        return Evaluation(rows, scores | mean_verdict(verdicts))
