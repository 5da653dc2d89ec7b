"""Frozen word vectors. They are chosen by a list of specs, and the vectors of several specs are concatenated."""

import functools
import json
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from safetensors import SafetensorError

from rlnlp.data.cache import Cache, code_digest, link_tree
from rlnlp.data.downloads import Source, download
from rlnlp.data.files.records import fingerprint, read_lines, stream_lines
from rlnlp.data.vectors.tables import (
    RandomTable,
    SubwordTable,
    WordTable,
    table_size,
    write_subword_table,
    write_word_table,
)
from rlnlp.data.vectors.text import parse_vectors
from rlnlp.errors import UserError
from rlnlp.nn.pretrained import identify_encoder

GLOVE_ARCHIVES = {f"glove.6B.{size}d": "glove.6B.zip" for size in (50, 100, 200, 300)} | {
    "glove.840B.300d": "glove.840B.300d.zip"
}
GLOVE_SOURCES = {
    "glove.6B.zip": (
        Source(
            "https://huggingface.co/stanfordnlp/glove/resolve/1db2080b2d94def6e5b0386a523102f9d8849e9d/glove.6B.zip",
            "6471382cdd837544bf3ac72497a38715e845897d265b2b424b4761832009c837",
        ),
        Source(
            "https://nlp.stanford.edu/data/glove.6B.zip",
            "617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb",
        ),
    ),
    "glove.840B.300d.zip": (
        Source(
            "https://nlp.stanford.edu/data/glove.840B.300d.zip",
            "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f",
        ),
    ),
}

_ACCEPTED_FORMS = f"""Word vectors are a list of one or more of:
  the path of a GloVe or word2vec text file
  a download: {", ".join(GLOVE_ARCHIVES)}
  hf:NAME_OR_FOLDER, a Hugging Face model's embedding table, or hf:NAME_OR_FOLDER@250 to reduce it to 250 dimensions
  random@32, fixed random vectors of that size"""
_INDEX = "vectors.json"
_TABLE_CODE = (__name__, "rlnlp.data.vectors.tables", "rlnlp.data.vectors.text", "rlnlp.data.files.records")


@dataclass(frozen=True)
class _Spec:
    kind: Literal["file", "glove", "hf", "random"]
    name: str
    size: int | None = None


def identify_vectors(specs: Sequence[str]) -> list[str]:
    """Identify the vectors for a cache key: a file or local folder by its hash, and anything else by its spec."""
    return [_identify(spec) for spec in _parse_specs(specs)]


def save_vectors(specs: Sequence[str], folder: Path, cache: Cache) -> None:
    """Fill `folder` for `WordVectors`. It gets whole tables, so that words unseen in training have vectors too."""
    tables: list[dict[str, Any]] = []
    for position, spec in enumerate(_parse_specs(specs)):
        if spec.kind == "random":
            tables.append({"kind": "random", "size": spec.size})
            continue
        key = {"source": _identify(spec), "code": code_digest(*_TABLE_CODE)}
        entry = cache.entry("vectors", key, functools.partial(_write_table, spec, cache))
        link_tree(entry, folder / str(position))
        tables.append({"kind": "pieces" if spec.kind == "hf" else "words", "size": table_size(entry)})
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _INDEX).unlink(missing_ok=True)  # it may be a link into a cache
    (folder / _INDEX).write_text(json.dumps({"tables": tables}), encoding="utf-8")


class WordVectors:
    """The vectors that `save_vectors` wrote. Tables are read at the first look-up."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self._index = json.loads((folder / _INDEX).read_bytes())["tables"]
        except (OSError, ValueError, KeyError) as error:
            raise UserError(f"Could not read the word vectors in {folder}: {error}") from error
        self.size: int = sum(table["size"] for table in self._index)

    def lookup(self, words: Sequence[str]) -> torch.Tensor:
        """Return the words' vectors [word, size] in float32."""
        if len(words) == 0:
            return torch.zeros(0, self.size)
        return torch.cat([table.lookup(words) for table in self._tables], dim=1)

    @functools.cached_property
    def _tables(self) -> list[WordTable | SubwordTable | RandomTable]:
        try:
            return [_open_table(self.folder / str(position), **table) for position, table in enumerate(self._index)]
        except (OSError, ValueError, SafetensorError) as error:
            raise UserError(f"Could not read the word vectors in {self.folder}: {error}") from error


def _open_table(folder: Path, kind: str, size: int) -> WordTable | SubwordTable | RandomTable:
    if kind == "random":
        return RandomTable(size)
    return SubwordTable(folder) if kind == "pieces" else WordTable(folder)


def _parse_specs(specs: Sequence[str]) -> list[_Spec]:
    if isinstance(specs, str) or not specs:
        raise UserError(f"Expected a list of word vectors, but got {specs!r}. {_ACCEPTED_FORMS}")
    return [_parse_spec(str(spec)) for spec in specs]


def _parse_spec(text: str) -> _Spec:
    if text in GLOVE_ARCHIVES:
        return _Spec("glove", text)
    if match := re.fullmatch(r"random@([1-9][0-9]*)", text):
        return _Spec("random", text, int(match[1]))
    # An @ may be part of a folder's path, but after the last slash it can only bring a size.
    if match := re.fullmatch(r"hf:(?!@|$)((?:.*/)?[^@/]*)(?:@([1-9][0-9]*))?", text):
        return _Spec("hf", match[1], int(match[2]) if match[2] else None)
    if (path := Path(text).expanduser()).is_file():
        return _Spec("file", str(path))
    raise UserError(f"'{text}' is neither a file nor a known kind of word vectors. {_ACCEPTED_FORMS}")


def _identify(spec: _Spec) -> str:
    if spec.kind == "file":
        return fingerprint(Path(spec.name))
    if spec.kind == "hf":
        return f"hf:{identify_encoder(spec.name)}" + (f"@{spec.size}" if spec.size else "")
    return spec.name


def _write_table(spec: _Spec, cache: Cache, folder: Path) -> None:
    if spec.kind == "hf":
        write_subword_table(spec.name, spec.size, folder)
    else:
        lines = _glove_lines(spec.name, cache) if spec.kind == "glove" else read_lines(Path(spec.name))
        write_word_table(parse_vectors(lines, spec.name), folder, spec.name)


def _glove_lines(name: str, cache: Cache) -> Iterator[tuple[int, str]]:
    archive_name = GLOVE_ARCHIVES[name]
    path = download(archive_name, GLOVE_SOURCES[archive_name], cache)
    with zipfile.ZipFile(path) as archive, archive.open(f"{name}.txt") as member:
        yield from stream_lines(member, name)
