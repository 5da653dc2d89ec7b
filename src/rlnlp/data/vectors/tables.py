"""The three kinds of word-vector table: how each is written to a folder, and how it looks words up."""

import hashlib
import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch import Tensor

from rlnlp.errors import UserError
from rlnlp.nn.pretrained import fetch_encoder, load_tokenizer

TYPICAL_ENTRY = 0.5  # the root mean square that every table is scaled to, so that joined tables weigh alike
_TABLE = "table.safetensors"
_WORDS = "words.json"


class WordTable:
    """A row for each known word, found as written or else in lower case. Unknown words get zeros."""

    def __init__(self, folder: Path) -> None:
        self.table = _read_table(folder)
        words = json.loads((folder / _WORDS).read_bytes())
        # This goes backwards, so that a word that is listed twice keeps its first row.
        self.rows = dict(zip(reversed(words), reversed(range(len(self.table))), strict=True))

    def lookup(self, words: Sequence[str]) -> Tensor:
        rows = torch.tensor([self.rows.get(word, self.rows.get(word.lower(), -1)) for word in words], dtype=torch.long)
        return self.table[rows].float().masked_fill_(rows[:, None] < 0, 0.0)


class SubwordTable:
    """A row for each subword token of a tokenizer. A word's vector is the mean of its tokens' vectors."""

    def __init__(self, folder: Path) -> None:
        self.table = _read_table(folder).float()
        self.tokenizer = load_tokenizer(folder)

    def lookup(self, words: Sequence[str]) -> Tensor:
        # Byte-level tokenizers know a word's start by the space before it. Lone surrogates make tokenizers raise.
        spaced = [" " + word.encode(errors="replace").decode() for word in words]
        encoding = self.tokenizer.encode(spaced, is_pretokenized=True, add_special_tokens=False)
        subwords = torch.tensor(encoding.ids, dtype=torch.long)
        starts = torch.searchsorted(torch.tensor(encoding.word_ids, dtype=torch.long), torch.arange(len(words)))
        return torch.nn.functional.embedding_bag(subwords, self.table, starts, mode="mean")


class RandomTable:
    """Uniform noise made from a hash of the lower-cased word, so that no library's random generator can change it."""

    def __init__(self, size: int) -> None:
        self.size = size

    def lookup(self, words: Sequence[str]) -> Tensor:
        hashes = (hashlib.shake_128(word.lower().encode(errors="surrogatepass")) for word in words)
        noise = np.frombuffer(b"".join(stream.digest(2 * self.size) for stream in hashes), dtype="<i2")
        scale = TYPICAL_ENTRY * math.sqrt(3) / 2**15
        return torch.from_numpy(noise.astype(np.float32).reshape(len(words), self.size)) * scale


def write_word_table(blocks: Iterable[tuple[list[str], np.ndarray]], folder: Path, name: str) -> None:
    """Blocks of words and vectors go straight to disk, so that millions of rows need little memory."""
    words: list[str] = []
    scale = None
    spool = folder / "rows.float16"
    with spool.open("wb") as file:
        for block_words, vectors in blocks:
            # Files list words by frequency, so the first block holds the words that are typical of text.
            scale = scale or _scale_of(vectors)
            file.write(_to_half(vectors * (scale or 1.0), name).tobytes())
            words += block_words
    _write_table(np.memmap(spool, dtype=np.float16, mode="r").reshape(len(words), -1), folder)
    spool.unlink()
    (folder / _WORDS).write_text(json.dumps(words), encoding="utf-8")


def write_subword_table(encoder: str, size: int | None, folder: Path) -> None:
    """Write an encoder's input embeddings, centred, and reduced to `size` principal components if that is given."""
    model, tokenizer = fetch_encoder(encoder)
    vectors = model.get_input_embeddings().weight.detach().numpy()[: len(tokenizer)].astype(np.float64)
    vectors -= vectors.mean(axis=0)
    if size is not None:
        if size > vectors.shape[1]:
            raise UserError(f"hf:{encoder}@{size} asks for more than the {vectors.shape[1]} dimensions that it has.")
        vectors = vectors @ _principal_axes(vectors, size)
    _write_table(_to_half(vectors * (_scale_of(vectors) or 1.0), encoder), folder)
    (folder / "tokenizer.json").write_text(tokenizer.backend_tokenizer.to_str(), encoding="utf-8")


def table_size(folder: Path) -> int:
    with safetensors.safe_open(folder / _TABLE, framework="numpy") as file:
        return file.get_slice("table").get_shape()[1]


def _principal_axes(centred: np.ndarray, count: int) -> np.ndarray:
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, ::-1][:, :count]
    # An eigenvector's sign is up to the linear algebra library; make its largest entry positive.
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)])


def _scale_of(vectors: np.ndarray) -> float | None:
    """The factor that brings the median row to the typical size, or None if every row is zero."""
    sizes = np.sqrt(np.square(vectors, dtype=np.float64).mean(axis=1))
    return TYPICAL_ENTRY / float(np.median(sizes[sizes > 0])) if sizes.any() else None


def _to_half(vectors: np.ndarray, name: str) -> np.ndarray:
    if not np.abs(vectors).max() <= np.finfo(np.float16).max:
        raise UserError(f"{name} has entries that are not finite, or over 100,000 times the size of its typical ones.")
    return vectors.astype(np.float16, order="C")


def _write_table(table: np.ndarray, folder: Path) -> None:
    safetensors.numpy.save_file({"table": table}, folder / _TABLE)


def _read_table(folder: Path) -> Tensor:
    """The table is memory-mapped, so that only the rows in use are read."""
    return safetensors.torch.load_file(folder / _TABLE)["table"]
