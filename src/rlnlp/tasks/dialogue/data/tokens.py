"""Converts between text and token ids, and encodes a split as a corpus."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from string import ascii_letters, digits
from typing import Any

import numpy as np
import torch
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from rlnlp.data.corpus import Axis, Batch, Corpus, id_table
from rlnlp.data.files.streams import counted
from rlnlp.metrics.dialogue import words
from rlnlp.nn.generation.text import Text
from rlnlp.tasks.dialogue.data.reader import Exchange
from rlnlp.tasks.dialogue.models.situation import Situation

END = "<end of turn>"
# With these, the dull phrases can be spelt whatever the corpus. Other characters unseen in training are skipped.
_ALWAYS_KNOWN = ascii_letters + digits + ".,?!'"
_USUAL_TOKENS = 6
_TURNS_AT_ONCE = 50_000
_MAX_TURNS_FOR_VOCABULARY = 500_000
# No token is longer than this, so a very long turn can be cut before it is tokenised.
_MAX_CHARACTERS_PER_TOKEN = 64


def save_vocabulary(train: Sequence[Exchange], size: int, folder: Path) -> None:
    """Train a BPE vocabulary.

    Rare words become subword tokens, so there is no unknown token for a policy to exploit.
    """
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Replace("’", "'")
    marks = pre_tokenizers.Split(Regex(r"▁?(\.\.\.|[^\p{L}\p{M}\p{N}'▁])"), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Metaspace(), marks])
    tokenizer.decoder = decoders.Metaspace()
    sample = train[:: -(-len(train) // _MAX_TURNS_FOR_VOCABULARY)]
    turns = chain.from_iterable((example.turns[-1], example.reply or "") for example in sample)
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=[END], initial_alphabet=list(_ALWAYS_KNOWN), show_progress=False
    )
    tokenizer.train_from_iterator(turns, trainer)
    tokenizer.save(str(folder / "tokenizer.json"))


def newline_token(tokenizer: Any) -> int | None:
    """The id of a line break, if the Hugging Face tokenizer has a token for it."""
    last = tokenizer.encode("\n", add_special_tokens=False)[-1:]
    return last[0] if tokenizer.decode(last) == "\n" else None


class Tokens:
    """The model's tokenizer. `end` is the id of the end token, and `limit` the longest turn in tokens."""

    def __init__(self, tokenizer: Tokenizer, end: int, limit: int) -> None:
        self._tokenizer = tokenizer
        # If a user types the name of the end token, it is read as ordinary text.
        self._tokenizer.encode_special_tokens = True
        self.end, self._limit = end, limit
        self.size = self._tokenizer.get_vocab_size()

    def ids(self, turns: Sequence[str]) -> list[list[int]]:
        """Return each turn's token ids, followed by the end token. A turn that exceeds the limit is cut."""
        return self._ids_and_cuts(turns)[0]

    def text(self, turns: Sequence[str], device: torch.device) -> Text:
        rows = [torch.tensor(row) for row in self.ids(turns)]
        return Text.generated(torch.nn.utils.rnn.pad_sequence(rows, True, self.end).to(device), self.end)

    def strings(self, tokens: torch.Tensor) -> list[str]:
        """Decode generated turns [N, T], each as one line of text."""
        rows = [[token for token in row if token != self.end] for row in tokens.tolist()]
        return [" ".join(text.split()) for text in self._tokenizer.decode_batch(rows)]

    def word_ids(self) -> torch.Tensor:
        """Return a word id for each token, shared by tokens that differ only in case or spacing.

        Punctuation has id 0.
        """
        known = id_table()
        spellings = (" ".join(words(text)) for text in self.strings(torch.arange(self.size)[:, None]))
        return torch.tensor([known[spelling] if spelling else 0 for spelling in spellings])

    def encode(self, examples: Sequence[Exchange]) -> Corpus:
        """Encode the `earlier`, `last` and `reply` turns. Each distinct turn is stored once, and id 0 means no turn."""
        known = id_table()

        def turn_ids(turns: Iterable[str | None]) -> np.ndarray:
            return np.fromiter((0 if turn is None else known[turn] for turn in turns), np.int64, len(examples))

        depth = max(2, max((len(example.turns) for example in examples), default=0))
        # The reply, the last turn, and then the earlier ones from the newest to the oldest.
        owners = [turn_ids(example.reply for example in examples)]
        owners += [
            turn_ids(example.turns[-back] if len(example.turns) >= back else None for example in examples)
            for back in range(1, depth + 1)
        ]
        turns, values, lengths = list(known), [np.zeros(0, np.int32)], [np.zeros(1, np.int64)]
        is_cut = [False]
        for first in range(0, len(turns), _TURNS_AT_ONCE):
            rows, cuts = self._ids_and_cuts(turns[first : first + _TURNS_AT_ONCE])
            is_cut += cuts
            values.append(np.fromiter(chain.from_iterable(rows), np.int32))
            lengths.append(np.fromiter(map(len, rows), np.int64))
        store = Axis.of(np.concatenate(lengths), _USUAL_TOKENS, tokens=np.concatenate(values))
        axes = {
            name: Axis({name: store.values["tokens"]}, store.starts, store.lengths, store.usual).shared(ids)
            for name, ids in zip(("reply", "last", "earlier"), owners, strict=False)
        }
        if depth > 2:
            del axes["earlier"]  # joined, it is the most expensive axis, and so comes first
            axes = {"earlier": _joined(store, np.stack(owners[:1:-1], 1))} | axes
        # A reply that was cut did not end there, so its end token is left out of training.
        axes["reply"].lengths.clamp_(max=self._limit)
        cut = int(np.array(is_cut)[np.stack(owners)].any(0).sum())
        ending = f"a turn longer than model.max_turn_tokens={self._limit}, which is read that far"
        return Corpus(axes, notes=counted(cut, f"exchange has {ending}", f"exchanges have {ending}"), cut=cut)

    def _ids_and_cuts(self, turns: Sequence[str]) -> tuple[list[list[int]], list[bool]]:
        room = self._limit * _MAX_CHARACTERS_PER_TOKEN
        found = self._tokenizer.encode_batch_fast([turn[:room] for turn in turns], add_special_tokens=False)
        cuts = [len(encoding) > self._limit or len(turn) > room for turn, encoding in zip(turns, found, strict=True)]
        return [[*encoding.ids[: self._limit], self.end] for encoding in found], cuts


def _joined(store: Axis, turns: np.ndarray) -> Axis:
    """The axis `earlier`, in which each example has the stored `turns` [examples, depth] one after another."""
    starts, lengths = store.starts.numpy()[turns], store.lengths.numpy()[turns]
    sizes = lengths.ravel()
    shifts = starts.ravel() - (sizes.cumsum() - sizes)
    positions = np.arange(sizes.sum()) + shifts.repeat(sizes)
    return Axis.of(lengths.sum(1), earlier=store.values["tokens"].numpy()[positions])


def turn(batch: Batch, name: str) -> Text:
    return Text(batch[name], batch[f"{name}_mask"])


def situation(batch: Batch) -> Situation:
    return Situation(turn(batch, "earlier"), turn(batch, "last"))
