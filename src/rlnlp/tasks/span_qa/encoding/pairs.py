"""Encodes a question and its context as one input for a Hugging Face encoder, in as many windows as it takes."""

from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from rlnlp.data.corpus import Axis, Batch, Corpus
from rlnlp.errors import UserError
from rlnlp.nn import pretrained
from rlnlp.tasks.span_qa.encoding.answers import Passages, unknown_notes
from rlnlp.tasks.span_qa.encoding.tokens import Texts, as_bounds
from rlnlp.tasks.span_qa.models.windows import at_once, count_windows, locate, window_step

NULL_SUBWORD = -1  # the null token's `context_subword`
_UNKNOWN_SUBWORDS = ("[UNK]", "<unk>")


class Subwords(NamedTuple):
    """The subword tokens of some texts, with their bounds in the joined text."""

    texts: Texts
    rows: list[np.ndarray]  # for each text [subwords, 3]: token id, token type id, and 1 in the context
    bounds: np.ndarray

    def within_text(self, subwords: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """Convert indices among all the subword tokens to indices within each token's own text."""
        lengths, owners = np.array([len(rows) for rows in self.rows]), self.texts.owners(tokens)
        return (subwords - (np.cumsum(lengths) - lengths)[owners]).clip(0, np.maximum(lengths - 1, 0)[owners])

    def covering(self, tokens: np.ndarray) -> np.ndarray:
        """For every token, return the index of the subword token that covers its first character."""
        covering = np.searchsorted(self.bounds[:, 1], tokens[:, 0], "right")
        # Searching from the right skips a subword token that is only the word-start mark.
        latest = np.searchsorted(self.bounds[:, 0], tokens[:, 0], "right") - 1
        return self.within_text(np.maximum(covering, latest), tokens)


class PairEncoding:
    """Splits a pair into windows, each of which holds the question, cut to at most a quarter of the window.

    By default, windows are as long as the encoder allows.
    """

    def __init__(self, folder: Path, window: int | None = None, overlap: int = 0) -> None:
        self.tokenizer = pretrained.load_tokenizer(folder)
        self.window = min(filter(None, [window, pretrained.max_input_length(folder)]))
        self.overlap = overlap
        # The special tokens and token type ids of a pair differ between models, so they are read from an example.
        probe = self.tokenizer.encode("a", "a")
        subwords = zip(probe.sequence_ids, probe.ids, probe.type_ids, strict=True)
        self._specials: list[np.ndarray] = [np.zeros((0, 3), np.int32)] * 3  # before, between, after
        self._token_types: list[int] = []
        for sequence, run in groupby(subwords, key=lambda subword: subword[0]):
            rows = np.array([(*subword[1:], False) for subword in run], np.int32)
            if sequence is None:
                self._specials[len(self._token_types)] = rows
            else:
                self._token_types.append(rows[0, 1])
        if len(self._token_types) != 2:
            raise UserError(f"The tokenizer in {folder} cannot join a question and a context into one input.")
        self.before_question = len(self._specials[0])
        # The post-processor trims a character for every word-start mark, even where there was no space. `fitted` trims
        # instead.
        self.tokenizer.post_processor = None

    def encode(self, passages: Passages, windows: Sequence[int] | None = None) -> tuple[Corpus, Subwords, Subwords]:
        """Return the inputs, and the subword tokens of the contexts and of the questions.

        `windows` gives a window size for each question. The axis holds a question's windows end to end, and all but the
        last are full. In each, `window_lead` tokens come before the context, and `window_room` of its tokens fit.
        """
        before, between, after = self._specials
        contexts, _ = self._subwords(passages.contexts, is_context=True)
        queries, is_cut = self._subwords(passages.queries, is_context=False)
        inputs, layouts, sizes = [], [], []
        asked = windows or [self.window] * len(passages.owners)
        for question, owner, size in zip(queries.rows, passages.owners, asked, strict=True):
            lead, context = np.concatenate([before, question, between]), contexts.rows[owner]
            taken = len(lead) + len(after)
            sizes.append(min(max(size, 2 * taken), self.window))  # a long question must leave room for the context
            room = sizes[-1] - taken
            step = window_step(room, self.overlap)
            count = count_windows(len(context), room, step)
            pairs = [(lead, context[number * step : number * step + room], after) for number in range(count)]
            inputs.append(np.concatenate([part for pair in pairs for part in pair]))
            layouts.append((len(lead), room, step, count))
        input_ids, token_type_ids, in_context = np.concatenate(inputs).T
        axis = Axis.of(
            [len(rows) for rows in inputs],
            input_ids=input_ids,
            token_type_ids=token_type_ids,
            in_context=in_context > 0,
        )
        names = ("window_lead", "window_room", "window_step", "window_count")
        columns = dict(zip(names, torch.tensor(layouts).T.contiguous(), strict=True))
        if min(sizes) < self.window:
            columns["window_size"] = torch.tensor(sizes)
        notes = (
            [f"{is_cut.sum():,} questions are cut to their first {self.window // 4} subword tokens"]
            if is_cut.any()
            else []
        )
        unknown = [number for number in map(self.tokenizer.token_to_id, _UNKNOWN_SUBWORDS) if number is not None]
        notes += unknown_notes(np.isin(np.concatenate(contexts.rows)[:, 0], unknown), "model.encoder")
        cut = int((is_cut | passages.is_cropped).sum())
        return Corpus({"subwords": axis}, columns, notes=notes, cut=cut), contexts, queries

    def _subwords(self, texts: Texts, is_context: bool) -> tuple[Subwords, np.ndarray]:
        """Tokenise the texts, and also return which of them were cut short."""
        limit, token_type = None if is_context else self.window // 4, self._token_types[is_context]
        encodings = self.tokenizer.encode_batch(list(texts.texts), add_special_tokens=False)
        ids = [encoding.ids[:limit] for encoding in encodings]
        lengths = [len(own) for own in ids]
        rows = np.full((sum(lengths), 3), (0, token_type, is_context), np.int32)
        rows[:, 0] = [subword for own in ids for subword in own]
        bounds = as_bounds(pair for encoding in encodings for pair in encoding.offsets[:limit])
        bounds += np.repeat(texts.offsets[:-1], lengths)[:, None]
        is_cut = np.array([len(encoding) for encoding in encodings]) > lengths
        return Subwords(texts, np.split(rows, np.cumsum(lengths)[:-1]), bounds), is_cut


def read_pairs(read: Callable[[Tensor, Tensor, Tensor], Tensor], batch: Batch, window: int) -> Tensor:
    """Apply `read` to every window, and return [B, windows, L, D].

    `read` maps token ids, token type ids and a mask, each [n, L], to [n, L, D].
    """
    inputs = [batch["input_ids"], batch["token_type_ids"], batch["subwords_mask"]]
    rows, width = inputs[0].shape
    if "window_size" in batch:
        positions = _own_windows(batch["window_size"], int(batch["window_count"].max()), width)
        inputs = [F.pad(values, (0, 1)).take_along_dim(positions.flatten(1), 1) for values in inputs]
        inputs = [values.view(-1, positions.shape[2]) for values in inputs]
    elif width > window:
        inputs = [F.pad(values, (0, -width % window)).view(-1, window) for values in inputs]
    outputs = [read(*part) for part in zip(*(values.split(at_once(rows)) for values in inputs), strict=True)]
    return torch.cat(outputs).unflatten(0, (rows, -1))


def _own_windows(sizes: Tensor, count: int, width: int) -> Tensor:
    """Return positions [B, count, L] for windows whose size differs by row, with `width` at padding.

    This waits for the host.
    """
    places = torch.arange(min(int(sizes.max()), width), device=sizes.device)
    firsts = sizes[:, None] * torch.arange(count, device=sizes.device)
    return (firsts[..., None] + places).where(places < sizes[:, None, None], width).clamp_max(width)


def at_context(outputs: Tensor, batch: Batch) -> Tensor:
    """Gather outputs [B, windows, L, D] at the context's tokens, [B, context, D].

    The caller replaces the null token's.
    """
    layout = (batch[f"window_{key}"][:, None] for key in ("room", "step", "count"))
    window, place = locate(batch["context_subword"].clamp_min(0), *layout)
    positions = window * outputs.shape[2] + batch["window_lead"][:, None] + place
    return outputs.flatten(1, 2).take_along_dim(positions[..., None], 1)
