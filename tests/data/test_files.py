import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlnlp.data.files import records as files
from rlnlp.data.files.archives import tar_members
from rlnlp.data.files.records import fingerprint, format_suffix, read_lines, read_records, stream_lines
from rlnlp.errors import UserError

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)
objects = st.dictionaries(st.text("abc"), st.text() | st.lists(st.integers(), max_size=2), min_size=1, max_size=3)
ROWS = [{"id": 1, "text": "café 😀"}, {"id": 2, "text": "重力\u2028"}]


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


PACKERS = {"gz": gzip.compress, "xz": lzma.compress, "bz2": bz2.compress, "zip": lambda data: zipped({"a": data})}


@pytest.fixture
def save(tmp_path):
    def write(content, name="rows.json"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "rows.json"


def fields(path):
    return [record.fields for record in read_records(path)]


@quick
@given(
    lines=st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r\n")), max_size=5),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    terminated=st.booleans(),
)
def test_lines_come_back_however_they_were_saved(lines, line_end, encoding, terminated):
    lines = ["first", *lines, "last"]
    content = (line_end.join(lines) + line_end * terminated).encode(encoding)
    assert list(stream_lines(io.BytesIO(content), "text")) == list(enumerate(lines, start=1))


@pytest.mark.parametrize("extension", PACKERS)
def test_compressed_files_are_read_and_cut_ones_refused(save, extension):
    lines = [f"line {number}" for number in range(300)]
    packed = PACKERS[extension]("\n".join(lines).encode())
    assert [line for _, line in read_lines(save(packed, f"whole.{extension.upper()}"))] == lines
    for name, content in [("cut", packed[: len(packed) // 2]), ("plain", b"never compressed at all")]:
        with pytest.raises(UserError, match=f"{name}.{extension} cannot be read"):
            list(read_lines(save(content, f"{name}.{extension}")))


@pytest.mark.parametrize("name", ["dev[1].txt", "a*?.txt", "我的 数据.txt", "zip::a.txt"])
def test_a_name_is_never_a_pattern(save, name):
    save("other", "dev1.txt")
    assert list(read_lines(save("mine", name))) == [(1, "mine")]


def test_a_zip_must_hold_one_file(save):
    finder = zipped({"set/": "", "__MACOSX/set/._a.txt": "junk", "set/a.txt": "mine"})
    assert list(read_lines(save(finder, "a.zip"))) == [(1, "mine")]
    with pytest.raises(UserError, match="holds 2 files"):
        list(read_lines(save(zipped({"train": "a", "dev": "b"}), "b.zip")))


def test_lines_of_a_tar_member(save, tmp_path):
    with tarfile.open(tmp_path / "all.tar.gz", "w:gz") as archive:
        archive.add(save("one\r\ntwo"), "member")
    with tarfile.open(tmp_path / "all.tar.gz") as archive:
        assert list(stream_lines(archive.extractfile("member"), "member")) == [(1, "one"), (2, "two")]


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16", 1)])
def test_other_encodings_are_refused_by_line(save, encoding, line):
    with pytest.raises(UserError, match=rf"rows.json, line {line}: .*Save the file as UTF-8"):
        list(read_lines(save("tea\ncafé".encode(encoding))))


@pytest.mark.parametrize("name", ["rows.json", "rows.jsonl"])
@pytest.mark.parametrize(
    ("content", "last_place"),
    [
        ("\n" + "\n\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS), "line 4"),
        (json.dumps(ROWS), "line 1, item 2"),
        (json.dumps(ROWS, indent=2), "line 1, item 2"),
        ("\n".join(json.dumps(row, indent=2) for row in ROWS), "line 5"),
    ],
)
def test_json_layouts(save, name, content, last_place):
    path = save(content, name)
    assert fields(path) == ROWS
    assert list(read_records(path))[-1].place == f"{path}, {last_place}"


@quick
@given(
    rows=st.lists(objects, min_size=1),
    indent=st.sampled_from([None, 0, 2]),
    as_array=st.booleans(),
)
def test_records_round_trip(scratch, rows, indent, as_array):
    values = [rows] if as_array else rows
    scratch.write_bytes("\n".join(json.dumps(value, indent=indent, ensure_ascii=False) for value in values).encode())
    assert fields(scratch) == rows


@quick
@given(st.binary(max_size=20) | st.text('{}[]":,1a \n', max_size=20).map(str.encode))
def test_any_bytes_give_records_or_a_message(scratch, content):
    scratch.write_bytes(content)
    try:
        fields(scratch)
    except UserError as error:
        assert str(scratch) in str(error)


def test_only_top_level_keys_are_folded(save):
    assert fields(save('{"ID": {"Key": 1}}')) == [{"id": {"Key": 1}}]


def test_json_lines_stream(save):
    assert next(read_records(save('{"a": 1}\nbroken'))).fields == {"a": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\ufeff \n\n", "is empty"),
        ('{"a": 1}\n\n{"a": }', "line 3: not valid JSON"),
        ('{"a": 1}\n{"a": 2\n{"a": 3}', "line 2: not valid JSON"),
        ('{"a": 1\n{"a": 2}', "starts on line 1"),
        ('\n[\n{"a": 1},\n{"a" 2}\n]', "line 4: not valid JSON"),
        ('[{"a": 1}, 7]', "item 2: expected an object"),
        ('{"id": 1, "ID": 2}', "differ only in case"),
        pytest.param('{"a": ' + "9" * 5000 + "}", "too many digits", id="long number"),
        pytest.param("[" * 100_000, "nested deeper", id="deep"),
    ],
)
def test_broken_json(save, content, message):
    with pytest.raises(UserError, match=f"rows.json.*{message}"):
        fields(save(content))


@pytest.mark.parametrize("read", [fields, fingerprint])
def test_missing_file_and_folder(tmp_path, read):
    with pytest.raises(UserError, match=r"gone\.json does not exist"):
        read(tmp_path / "gone.json")
    with pytest.raises(UserError, match="is a folder"):
        read(tmp_path)


def test_nesting_limit_is_exact(save):
    def nested(depth):
        return save('{"a":' * depth + "1" + "}" * depth)

    assert fields(nested(files.MAX_NESTING))
    with pytest.raises(UserError, match="nested deeper"):
        fields(nested(files.MAX_NESTING + 1))


def test_line_and_document_limits(save, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_CHARACTERS", 10)
    assert list(read_lines(save("x" * 10 + "\ny"))) == [(1, "x" * 10), (2, "y")]
    with pytest.raises(UserError, match="line 2: longer than the limit"):
        list(read_lines(save("y\n" + "x" * 11)))
    with pytest.raises(UserError, match="Use JSON lines"):
        fields(save(json.dumps([{}] * 9, indent=1)))


def test_runaway_archive_is_refused(save, monkeypatch):
    path = save(bz2.compress(b"x" * 500_000), "big.bz2")
    assert list(read_lines(path))
    monkeypatch.setattr(files, "COMPRESSION_ALLOWANCE", 1000)
    with pytest.raises(UserError, match="unpacks to more than"):
        list(read_lines(path))


def test_a_tar_archive_is_refused_before_a_runaway_member_is_unpacked(tmp_path, monkeypatch):
    member = tarfile.TarInfo("padding")
    member.size = 500_000
    with tarfile.open(path := tmp_path / "big.tar.bz2", "w:bz2") as archive:
        archive.addfile(member, io.BytesIO(bytes(member.size)))
    with tar_members(path) as members:
        assert len(list(members)) == 1
    monkeypatch.setattr(files, "COMPRESSION_ALLOWANCE", 1000)
    with pytest.raises(UserError, match="unpacks to more than"), tar_members(path) as members:
        next(members)


@pytest.mark.parametrize(
    ("name", "content", "suffix"),
    [
        ("a.CSV.gz", b"", ".csv"),
        ("a.parquet.jsonl", b"", ".jsonl"),
        ("a.parquet.gzip", b"", ".parquet"),
        ("a.zip", zipped({"b.csv": "", "__MACOSX/._b.csv": ""}), ".csv"),
        ("a.csv.zip", zipped({"b": ""}), ".csv"),
        ("a.zip", b"damaged", ""),
        ("a.txt", b"", ""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_innermost_name_gives_the_format(save, name, content, suffix):
    assert format_suffix(save(content, name), [".csv"]) == suffix


def test_parquet(save, tmp_path):
    path = tmp_path / "rows [1].parquet"
    table = pyarrow.Table.from_pylist(ROWS).rename_columns(["ID", "Text"])
    pyarrow.parquet.write_table(table, path)
    assert list(read_records(path)) == [(f"{path}, row 1", ROWS[0]), (f"{path}, row 2", ROWS[1])]
    with pytest.raises(UserError, match=r"cut\.parquet cannot be read"):
        fields(save(path.read_bytes()[:-20], "cut.parquet"))
    pyarrow.parquet.write_table(table.slice(0, 0), path)
    with pytest.raises(UserError, match="is empty"):
        fields(path)


def test_fingerprint_is_the_sha256_of_the_stored_bytes(save):
    assert fingerprint(save("abc", "a.gz")) == "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
