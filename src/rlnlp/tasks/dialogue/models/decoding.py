"""Choosing the reply to report. Training never uses these: it draws from the policy as it is."""

import torch
from torch import Tensor

from rlnlp.nn.shapes import needed_rows
from rlnlp.tasks.dialogue.models.speaker import Speaker, drawn, likeliest
from rlnlp.tasks.dialogue.models.text import Situation, Text
from rlnlp.tasks.dialogue.spec import DialogueSettings

_MOST_LOGITS = {"cpu": 2**23, "cuda": 2**28}


@torch.no_grad()
def reply(speaker: Speaker, backward: Speaker, before: Situation, settings: DialogueSettings) -> Tensor:
    """[N, T] by `settings.decoding`, a few rows at a time."""
    width = {"beam": settings.beam, "mmi": settings.mmi_beam}.get(settings.decoding, 1)
    source = before.source()
    kinds = torch.arange(len(source.tokens), device=source.tokens.device)
    if settings.decoding != "sampling":  # simulated conversations often meet, and then get one answer
        _, kinds, counts = source.tokens.where(source.mask, -1).unique(dim=0, return_inverse=True, return_counts=True)
        before = before.rows(kinds.argsort()[counts.cumsum(0) - 1])
    order = before.source().mask.sum(1).argsort(stable=True)
    at_once = max(1, _MOST_LOGITS[order.device.type] // (width * max(speaker.vocabulary, 1024)))
    parts = [_reply(speaker, backward, before.rows(rows), settings) for rows in order.split(at_once)]
    return torch.cat(parts)[order.argsort()][kinds]


def _reply(speaker: Speaker, backward: Speaker, before: Situation, settings: DialogueSettings) -> Tensor:
    source, steps = before.source(), settings.max_reply_tokens
    if settings.decoding == "greedy":
        return speaker.generate(source, steps, likeliest)
    if settings.decoding == "sampling":
        return speaker.generate(source, steps, drawn, temperature=settings.temperature)
    reranking = settings.decoding == "mmi"
    tokens, log_probs = beam_search(speaker, source, steps, settings.mmi_beam if reranking else settings.beam)
    lengths = Text.spoken(tokens, speaker.end).mask.sum(2)
    if reranking:
        asked = before.last.rows(torch.arange(log_probs.numel(), device=tokens.device) // log_probs.shape[1])
        back = backward.score(Text.closed(tokens, speaker.end).flat(), asked).sum(1).view_as(log_probs)
        scores = (1 - settings.mmi_weight) * log_probs + settings.mmi_weight * back
        scores = scores + settings.mmi_length_bonus * lengths
    else:
        scores = log_probs / lengths**settings.length_penalty
    # A reply that ran out has not paid for ending, so it is taken only where no reply ended.
    real = log_probs.isfinite()
    ended = real & (tokens[..., -1] == speaker.end)
    best = scores.where(ended.where(ended.any(1, keepdim=True), real), -torch.inf).argmax(1)
    return tokens.take_along_dim(best[:, None, None], 1)[:, 0]


@torch.no_grad()
def beam_search(speaker: Speaker, source: Text, steps: int, width: int) -> tuple[Tensor, Tensor]:
    """The likeliest turns found [N, width, steps] and their log-probabilities [N, width], best first.

    A turn that has ended keeps its place in the beam. A place that no turn could fill has -inf.
    """
    examples, device, options = len(source.tokens), source.tokens.device, min(width, speaker.vocabulary)
    firsts = torch.arange(examples, device=device) * width
    tokens = torch.full((examples * width, steps), speaker.end, device=device)
    scores = torch.full((examples * width,), -torch.inf, device=device).index_fill(0, firsts, 0)
    going = scores == 0
    state, live, latest = speaker.read(source), firsts, torch.full_like(firsts, speaker.start)
    for step in range(steps):
        log_probs, state = speaker.next_log_probs(state, latest)
        best, words = log_probs.topk(options)
        # An ended turn has one way on: `end` again, for free.
        gains = best.new_full((len(tokens), options), -torch.inf).index_fill(1, firsts[:1], 0)
        following = words.new_full(gains.shape, speaker.end)
        gains[live] = best.where(going[live, None], gains[live])
        following[live] = words.where(going[live, None], speaker.end)
        scores, picks = (scores[:, None] + gains).view(examples, -1).topk(width)
        scores, parents = scores.flatten(), (firsts[:, None] + picks // options).flatten()
        tokens = tokens[parents]
        tokens[:, step] = following.view(examples, -1).gather(1, picks).flatten()
        going = (tokens[:, step] != speaker.end) & scores.isfinite()
        places = torch.zeros_like(parents).index_copy(0, live, torch.arange(len(live), device=device))
        live = needed_rows(going)
        if not len(live):
            break
        state, latest = speaker.select(state, places[parents[live]]), tokens[live, step]
    return tokens.view(examples, width, steps), scores.view(examples, width)
