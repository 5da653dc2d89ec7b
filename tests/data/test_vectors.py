import gzip
import hashlib
import shutil
import struct
import subprocess
import sys
import zipfile

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file
from tiny_encoder import PIECES, save_tiny_encoder
from torch.testing import assert_close

from rlnlp.data.cache import Cache
from rlnlp.data.downloads import Source
from rlnlp.data.vectors import text as vector_text
from rlnlp.data.vectors import word_vectors as vectors
from rlnlp.data.vectors.word_vectors import WordVectors, identify_vectors, save_vectors
from rlnlp.errors import UserError

# Every row has a root mean square of 5, so the tables hold a tenth of these numbers.
TEXT = "cat 1 7\nCat 7 -1\ndog -5 5\n. . . 5 5\n2 -7 1\n# -1 -7\nnaïve\u00a0one -5 -5\ncat 5 -5\n"
EXPECTED = {
    "cat": [0.1, 0.7],
    "Cat": [0.7, -0.1],
    "CAT": [0.1, 0.7],
    "Dog": [-0.5, 0.5],
    ". . .": [0.5, 0.5],
    "2": [-0.7, 0.1],
    "#": [-0.1, -0.7],
    "naïve\u00a0one": [-0.5, -0.5],
    "unknown": [0.0, 0.0],
}


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """Nothing but an embedding table, in half precision."""
    from transformers import BertModel

    folder = save_tiny_encoder(tmp_path_factory.mktemp("encoder"), layers=0)
    BertModel.from_pretrained(folder).half().save_pretrained(folder)
    return folder


def saved(root, *specs, name="run"):
    save_vectors([str(spec) for spec in specs], root / name, Cache(root / "cache"))
    return WordVectors(root / name)


def text_file(root, text=TEXT):
    (root / "words.txt").write_text(text, encoding="utf-8")
    return root / "words.txt"


def centred_table(encoder):
    table = load_file(encoder / "model.safetensors")["embeddings.word_embeddings.weight"].double()
    return table - table.mean(dim=0)


def assert_holds_text(found):
    assert found.size == 2
    assert_close(found.lookup(list(EXPECTED)), torch.tensor(list(EXPECTED.values())), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "text",
    [TEXT, "8 2\n" + TEXT.replace("\n", " \n"), "\ufeff" + TEXT.replace("\n", "\r\n") + "\r\n"],
    ids=["glove", "word2vec", "windows"],
)
def test_text_files(tmp_path, monkeypatch, text):
    monkeypatch.setattr(vector_text, "_BLOCK_ROWS", 3)
    assert_holds_text(saved(tmp_path, text_file(tmp_path, text)))


def test_a_compressed_file(tmp_path):
    (tmp_path / "words.txt.gz").write_bytes(gzip.compress(TEXT.encode()))
    assert_holds_text(saved(tmp_path, tmp_path / "words.txt.gz"))


def test_one_constant_scales_every_block(tmp_path, monkeypatch):
    monkeypatch.setattr(vector_text, "_BLOCK_ROWS", 2)
    found = saved(tmp_path, text_file(tmp_path, "pad 0 0\na 2 -2\nb 8 8\n"))
    assert found.lookup(["pad", "a", "b"]).tolist() == [[0, 0], [0.5, -0.5], [2, 2]]


@pytest.mark.parametrize("line", ["c 1", "c 1 2 3", "c", "c 1 x", "c 1 nan", "c 1 1e99", "c d 1", "c 1  2"])
def test_a_bad_line_is_named(tmp_path, line):
    with pytest.raises(UserError, match=r"words\.txt, line 4:"):
        saved(tmp_path, text_file(tmp_path, f"a 1 2\n\nb 3 4\n{line}\nd 5 6\n"))


@pytest.mark.parametrize(
    ("text", "why"),
    [("", "empty"), ("just words\n", "line 1"), ("3 2\na 1 2\n", "promises 3"), ("a 1 1\nb 1 1\nc 1e9 1\n", "typical")],
)
def test_a_bad_file_is_refused(tmp_path, text, why):
    with pytest.raises(UserError, match=why):
        saved(tmp_path, text_file(tmp_path, text))


def test_the_glove_download_reads_the_member_that_was_asked_for(tmp_path, monkeypatch):
    path = tmp_path / "cache/downloads/glove.6B.zip"
    path.parent.mkdir(parents=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("glove.6B.50d.txt", "cat 1 2 3\n")
        archive.writestr("glove.6B.100d.txt", TEXT)
    source = Source("unused", hashlib.sha256(path.read_bytes()).hexdigest())
    monkeypatch.setitem(vectors.GLOVE_SOURCES, "glove.6B.zip", [source])
    assert_holds_text(saved(tmp_path, "glove.6B.100d"))


def test_a_word_is_the_mean_of_its_centred_pieces(tmp_path, encoder):
    table = centred_table(encoder)
    table *= 0.5 / table.square().mean(dim=1).sqrt().quantile(0.5)
    words = {"": [], "Ab1": ["a", "##b", "##1"], " ": [], "x-y": ["x", "-", "y"], "Ω": ["[UNK]"], "\u200b": []}
    expected = [table[[PIECES.index(piece) for piece in pieces]].mean(dim=0).nan_to_num() for pieces in words.values()]
    found = saved(tmp_path, f"hf:{encoder}").lookup(list(words))
    assert_close(found, torch.stack(expected).float(), atol=1e-3, rtol=0)


def test_reduction_keeps_the_principal_components(tmp_path, encoder):
    left, singular, _ = torch.linalg.svd(centred_table(encoder), full_matrices=False)
    components = left[:, :5] * singular[:5]
    components *= 0.5 / components.square().mean(dim=1).sqrt().quantile(0.5)
    expected = components[[PIECES.index(letter) for letter in "abcdefgh"]].float()
    found = saved(tmp_path, f"hf:{encoder}@5").lookup(list("abcdefgh"))
    assert_close(found * (found * expected).sum(dim=0).sign(), expected, atol=2e-3, rtol=0)
    with pytest.raises(UserError, match="32 dimensions"):
        saved(tmp_path, f"hf:{encoder}@33")


def test_random_vectors_depend_only_on_the_lower_cased_word(tmp_path):
    random = saved(tmp_path, "random@4")
    many = random.lookup([f"word{number}" for number in range(5000)])
    assert torch.equal(random.lookup(["WORD7"])[0], many[7])
    assert many.square().mean().sqrt() == pytest.approx(0.5, abs=0.01)
    assert_close(torch.corrcoef(many.T), torch.eye(4), atol=0.05, rtol=0)
    # Saved runs depend on these numbers: the standard's SHAKE128 of the empty string.
    published = torch.tensor(struct.unpack("<4h", bytes.fromhex("7f9c2ba4e88f827d")))
    assert_close(random.lookup([""])[0], published * 0.75**0.5 / 32768)


def test_sources_are_joined_in_order(tmp_path, encoder):
    specs, words = ["random@3", text_file(tmp_path), f"hf:{encoder}@4"], ["dog", "unseen", "\ud800"]
    joined = saved(tmp_path, *specs)
    apart = [saved(tmp_path, spec, name=f"part{index}").lookup(words) for index, spec in enumerate(specs)]
    assert joined.size == 9
    assert torch.equal(joined.lookup(words), torch.cat(apart, dim=1))
    assert joined.lookup([]).shape == (0, 9)
    assert joined.lookup([""]).shape == (1, 9)


@pytest.mark.lazy_imports
def test_a_saved_folder_stands_alone_and_needs_no_transformers(tmp_path, encoder):
    expected = saved(tmp_path, text_file(tmp_path), f"hf:{encoder}").lookup(["dog"]).tolist()
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "words.txt").unlink()
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert {path.suffix for path in moved.rglob("*.*")} == {".json", ".safetensors"}
    script = (
        "import sys, pathlib; from rlnlp.data.vectors.word_vectors import WordVectors; "
        "print(WordVectors(pathlib.Path(sys.argv[1])).lookup(['dog']).tolist(), 'transformers' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, moved], text=True) == f"{expected} False\n"


def test_runs_share_a_table_until_its_file_changes(tmp_path):
    for name, text in [("a", TEXT), ("b", TEXT), ("c", "cat 1 1\n")]:
        saved(tmp_path, text_file(tmp_path, text), name=name)
    a, b, c = (next((tmp_path / name).rglob("*.safetensors")) for name in "abc")
    assert a.samefile(b)
    assert not a.samefile(c)


def test_tables_are_read_at_the_first_lookup(tmp_path):
    saved(tmp_path, text_file(tmp_path))
    next((tmp_path / "run").rglob("*.safetensors")).write_bytes(b"damaged")
    lazy = WordVectors(tmp_path / "run")
    assert lazy.size == 2
    with pytest.raises(UserError, match="Could not read the word vectors"):
        lazy.lookup(["cat"])


def test_identity_is_content_for_local_sources_and_the_spec_for_others(tmp_path, encoder):
    named = ["random@8", "glove.840B.300d", "hf:owner/model", "hf:model@250"]
    assert identify_vectors(named) == named
    assert identify_vectors([str(text_file(tmp_path))]) == [hashlib.sha256(TEXT.encode()).hexdigest()]
    copy = shutil.copytree(encoder, tmp_path / "me@lab/copy")
    original, copied, reduced = identify_vectors([f"hf:{encoder}", f"hf:{copy}", f"hf:{copy}@4"])
    assert original == copied != reduced


@pytest.mark.parametrize(
    "specs",
    [[], "random@8"]
    + [[spec] for spec in ("absent.txt", "", "random", "random@0", "glove.6B.51d", "hf:", "hf:@3", "hf:a/b@x")],
    ids=str,
)
def test_a_malformed_spec_lists_the_accepted_forms(specs):
    with pytest.raises(UserError, match=r"(?s)text file.*glove\.6B\.50d.*hf:NAME.*random@"):
        identify_vectors(specs)


@settings(max_examples=40, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["cat", "2", "#", "nan", ". . .", "雨", "a\u00a0b"]),
            st.lists(st.floats(-9, 9, width=32), min_size=2, max_size=2),
        ),
        min_size=1,
        max_size=4,
    ),
    st.booleans(),
)
def test_vectors_read_back_as_written(rows, has_header):
    lines = [f"{len(rows)} 2"] * has_header + [" ".join([word, *map(repr, numbers)]) for word, numbers in rows]
    ((words, table),) = vector_text.parse_vectors(enumerate(lines, start=1), "vectors")
    assert list(zip(words, table.tolist(), strict=True)) == rows


@settings(max_examples=100, deadline=None)
@given(st.lists(st.lists(st.sampled_from(["a", "1", "2", "-.5", "nan", "", "\t"]), max_size=4).map(" ".join)))
def test_any_lines_give_a_finite_vector_for_each_word_or_a_message(lines):
    try:
        for words, table in vector_text.parse_vectors(enumerate(lines, start=1), "vectors"):
            assert len(words) == len(table)
            assert torch.from_numpy(table).isfinite().all()
    except UserError as error:
        assert str(error).startswith("vectors")
