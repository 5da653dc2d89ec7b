"""Li et al.'s simulated conversations, three rewards and leave-one-out policy gradient as a plain loop."""

import copy

import torch
from plain import padded, run_packed, sequences
from torch import Tensor, nn
from torch.nn import functional as F

from rlnlp.jobs.session import Session
from rlnlp.tasks.dialogue.spec import Seq2SeqSettings

END = 0
type Turns = list[Tensor]  # on the host, each with its END
type Item = Tensor  # an opening


class PlainSeq2Seq(nn.Module):
    def __init__(self, vocabulary: int, size: int, layers: int) -> None:
        super().__init__()
        self.words = nn.Parameter(torch.empty(vocabulary, size))
        self.word_bias = nn.Parameter(torch.empty(vocabulary))
        self.encoder, self.decoder = (nn.LSTM(size, size, layers, batch_first=True) for _ in range(2))
        self.query, self.combine, self.norm = (
            nn.Linear(size, size, False),
            nn.Linear(2 * size, size),
            nn.LayerNorm(size),
        )
        self.size = size

    def embed(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens, self.words) * (self.size**0.5 / 2)

    def read(self, sources: Turns, times: int = 1) -> tuple:
        tokens, lengths = padded(sources, self.words.device)
        embedded = self.embed(tokens)
        outputs, state = run_packed(self.encoder, embedded, lengths)
        mask = (torch.arange(tokens.shape[1]) < lengths[:, None]).to(tokens.device)
        memory, mask = ((part.repeat_interleave(times, 0)) for part in (outputs + embedded, mask))
        return memory, mask, tuple(part.repeat_interleave(times, 1) for part in state)

    def summary(self, sources: Turns) -> Tensor:
        tokens, lengths = padded(sources, self.words.device)
        outputs, _ = run_packed(self.encoder, self.embed(tokens), lengths)
        return outputs.float().sum(1) / lengths[:, None].to(tokens.device)

    def log_probs(self, hidden: Tensor, memory: Tensor, mask: Tensor, wanted: Tensor | slice = slice(None)) -> Tensor:
        affinity = (self.query(hidden) @ memory.mT * self.size**-0.5).masked_fill(~mask[:, None], -torch.inf)
        combined = self.combine(torch.cat([hidden, affinity.softmax(-1) @ memory], -1))[wanted]
        return F.linear(self.norm(combined.tanh()), self.words, self.word_bias).float().log_softmax(-1)

    def mean_score(self, sources: Turns, targets: Turns) -> Tensor:
        """Per token. There may be several targets in a row for each source."""
        memory, mask, state = self.read(sources, len(targets) // len(sources))
        tokens, lengths = padded(targets, memory.device)
        hidden, _ = run_packed(self.decoder, self.embed(F.pad(tokens[:, :-1], (1, 0), value=END)), lengths, state)
        real = (torch.arange(tokens.shape[1]) < lengths[:, None]).to(tokens.device)
        scores = self.log_probs(hidden, memory, mask, real).gather(1, tokens[real][:, None])
        return scores.new_zeros(real.shape).masked_scatter(real, scores).sum(1) / real.sum(1)

    def sample(self, sources: Turns, times: int, steps: int) -> tuple[Turns, Tensor]:
        memory, mask, state = self.read(sources, times)
        latest, going = torch.full_like(mask[:, :1], END, dtype=torch.long), torch.ones_like(mask[:, :1])
        tokens, total = [], 0
        while len(tokens) < steps and going.any():
            hidden, state = self.decoder(self.embed(latest), state)
            log_probs = self.log_probs(hidden, memory, mask)[:, 0]
            latest = log_probs.detach().exp().multinomial(1).where(going, END)
            total = total + going * log_probs.gather(1, latest)
            going = latest != END
            tokens.append(latest)
        return [F.pad(row[row != END], (0, 1), value=END) for row in torch.cat(tokens, 1).cpu()], total[:, 0]


class PlainSimulation(nn.Module):
    def __init__(self, settings: Seq2SeqSettings, policy: PlainSeq2Seq, dull: Turns, samples: int) -> None:
        super().__init__()
        self.settings, self.dull, self.samples, self.policy = settings, dull, samples, policy
        self.supervised, self.backward = (copy.deepcopy(policy).requires_grad_(False) for _ in range(2))

    @torch.no_grad()
    def reward(self, earlier: Turns, last: Turns, replies: Turns) -> Tensor:
        ease = -self.supervised.mean_score(replies, self.dull * len(replies)).view(len(replies), -1).mean(1)
        spoke = torch.tensor([len(turn) > 0 for turn in earlier], device=ease.device)
        previous = [turn if len(turn) else torch.tensor([END]) for turn in earlier]
        summaries = map(self.supervised.summary, (previous, replies))
        flow = -F.cosine_similarity(*summaries).clamp(1e-3, 1).log() * spoke
        coherence = self.supervised.mean_score(joined(earlier, last), replies) + self.backward.mean_score(replies, last)
        return 0.25 * ease + 0.25 * flow + 0.5 * coherence

    def forward(self, batch: list[Item]) -> Tensor:
        last = [opening for opening in batch for _ in range(self.samples)]
        earlier = [opening[:0] for opening in last]
        sources, log_probs, rewards = joined(earlier, last)[:: self.samples], [], []
        for _ in range(self.settings.last_turns):
            replies, log_prob = self.policy.sample(sources, len(last) // len(sources), self.settings.max_reply_tokens)
            log_probs.append(log_prob)
            rewards.append(self.reward(earlier, last, replies))
            earlier, last, sources = last, replies, joined(last, replies)
        returns = torch.stack(rewards[::-1]).cumsum(0).flip(0).view(-1, self.samples)
        advantages = (returns - returns.mean(1, keepdim=True)) * self.samples / (self.samples - 1)
        return -(advantages.flatten() * torch.cat(log_probs)).sum() / len(last)


def joined(earlier: Turns, last: Turns) -> Turns:
    return [torch.cat(pair) for pair in zip(earlier, last, strict=True)]


def build(session: Session) -> tuple[list[Item], PlainSimulation]:
    """With the package's starting weights, since they decide how long the sampled replies are."""
    settings, tokens, corpus = session.task.settings, session.task.tokens, session.data.corpus("train")
    policy = PlainSeq2Seq(tokens.size, settings.hidden, settings.layers)
    for own, given in zip(policy.parameters(), session.network.policy.parameters(), strict=True):
        own.data.copy_(given)
    items = sequences(corpus, "last", "last")
    dull = [torch.tensor(row) for row in tokens.ids(settings.dull)]
    return items, PlainSimulation(settings, policy, dull, session.plan.stages["simulation"].estimator.samples)
