import gc
import hashlib
import json
import pickle
from dataclasses import astuple, dataclass

import pytest

from rlnlp.data.examples import load_examples, save_examples
from rlnlp.errors import UserError


@dataclass(frozen=True, slots=True)
class Example:
    id: str
    turns: tuple[str, ...]
    reply: str | None
    number: int


def examples(count):
    return [Example(str(n), ("Café?", '"好"\n')[: n % 3], None if n % 2 else "[]", n) for n in range(count)]


@pytest.mark.parametrize("count", [0, 1, 4096, 9000])
def test_examples_come_back_as_they_were_with_the_fingerprint_of_stored_runs(tmp_path, count):
    saved = examples(count)
    fingerprint = save_examples(tmp_path / "split", Example, saved)
    assert fingerprint == hashlib.sha256(json.dumps([astuple(example) for example in saved]).encode()).hexdigest()
    assert load_examples(tmp_path / "split", Example) == saved
    assert gc.isenabled()


@pytest.mark.parametrize("lost", [len(pickle.dumps([])), 1000])
def test_a_file_that_was_cut_short_is_refused(tmp_path, lost):
    save_examples(path := tmp_path / "split", Example, examples(100))
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(UserError, match="is damaged"):
        load_examples(path, Example)


def test_only_plain_values_are_loaded(tmp_path):
    (path := tmp_path / "split").write_bytes(pickle.dumps([("1", (), None, range(3))]) + pickle.dumps([]))
    with pytest.raises(UserError, match="range is not a plain value"):
        load_examples(path, Example)
