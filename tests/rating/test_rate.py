import csv
import io
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rlnlp.cli import main

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests" / "stored_runs"
ANSWER_COLUMNS = (3, 4, 7)
KEY = Path("sheet.rating-key.json")


def copy_run(name, conversations, split="validation", **result):
    stored = json.loads((STORED / "format-2" / "dialogue" / "result.json").read_text())
    Path(name).mkdir(exist_ok=True)
    Path(name, "result.json").write_text(json.dumps(stored | result))
    rows = [json.dumps({"id": example, "conversation": turns}) for example, turns in conversations.items()]
    Path(name, f"predictions.{split}.jsonl").write_text("\n".join(rows))


def saying(word, turns=8, examples=range(10)):
    return {str(example): [f"Café {example}?", *[word] * (turns - 1)] for example in examples}


@pytest.fixture(autouse=True)
def _two_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_run("ours", saying("red"))
    copy_run("theirs", saying("blue", turns=4))


@pytest.fixture
def rate(capsys):
    def run(*arguments, code=0):
        assert main(["rate", *map(str, arguments)]) == code
        printed = capsys.readouterr()
        return printed.err if code else printed.out

    return run


@pytest.fixture
def sheet(rate):
    rate("ours", "theirs", "sheet.csv")
    return rows_of("sheet.csv")


def rows_of(path, **dialect):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, **dialect))


def save(path, rows, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    Path(path).write_bytes(text.getvalue().encode(encoding))
    return path


def answered(sheet, *questions):
    """Fill in a copy without the key. Each question has a letter a row: prefer (r)ed or (b)lue, (t)ie, or a space."""
    header, *rows = [list(row) for row in sheet]
    for column, letters in zip(ANSWER_COLUMNS, questions, strict=False):
        for row, letter in zip(rows, letters, strict=False):
            red, blue = "AB" if "red" in row[1] else "BA"
            row[column] = {"r": red, "b": blue, "t": "tie", " ": ""}[letter]
    return [header, *rows]


def table(output):
    rows = [re.split(r"\s{2,}", line) for line in output.splitlines()[4:7]]
    return {question: cells for question, *cells in rows}


def test_the_sheet_is_blind_balanced_and_shuffled(sheet):
    _, *rows = sheet
    assert not re.search("ours|theirs", Path("sheet.csv").read_text(encoding="utf-8"))
    assert sorted(row[1] for row in rows) == ["Y: blue"] * 5 + ["Y: red"] * 5
    assert {len(row[column].splitlines()) for row in rows for column in (5, 6)} == {4}
    assert all(
        row[5].startswith(f"{row[0]}\n{row[1]}\n") and row[6].startswith(f"{row[0]}\n{row[2]}\n") for row in rows
    )
    openings = [row[0] for row in rows]
    assert openings != sorted(openings) == [f"X: Café {number}?" for number in range(10)]


def test_the_seed_decides_the_sheet(rate):
    for name, seed in [("one.csv", 1), ("same.csv", 1), ("other.csv", 2)]:
        rate("ours", "theirs", name, "--pairs", 5, "--seed", seed)
    assert rows_of("one.csv") == rows_of("same.csv") != rows_of("other.csv")
    assert len(rows_of("one.csv")) == 6
    assert [row[1] for row in rows_of("one.csv")].count("Y: red") in (2, 3)


def test_pairs_need_the_same_id_and_opening_and_prefer_the_test_split(rate):
    copy_run("ours", {"1": ["Hi", "a"], "2": ["Ho", "a"], "3": ["Ha", "a"]}, "test")
    assert "validation split" in rate("ours", "theirs", "first.csv")
    copy_run("theirs", {"1": ["Hi", "b"], "2": ["Hey", "b"], "4": ["Ha", "b"]}, "test")
    assert "test split" in rate("ours", "theirs", "second.csv")
    assert [row[0] for row in rows_of("second.csv")] == ["Opening", "X: Hi"]


@pytest.mark.parametrize("separator", ",;")
def test_text_stays_text(rate, separator):
    texts = ["=1+1", "+1", "-1", "@me", "\t=1", "1/2", "007", "TRUE", 'a";=1,"', "a\n=1", "你好 🦉", ""]
    for run in ("ours", "theirs"):
        copy_run(run, {str(number): [text, text] for number, text in enumerate(texts)})
    rate("ours", "theirs", "sheet.csv", "--separator", separator)
    _, *rows = rows_of("sheet.csv", delimiter=separator)
    assert Path("sheet.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert all(re.match("[XY]: |pair-", line) for row in rows for cell in row for line in cell.splitlines())
    assert {row[1] for row in rows} == {"Y: " + text.replace("\t", r"\t").replace("\n", r"\n") for text in texts}


@pytest.mark.parametrize("taken", [Path("sheet.csv"), KEY])
def test_nothing_is_overwritten_or_left_behind(rate, taken):
    taken.write_text("mine")
    assert f"{taken} already exists" in rate("ours", "theirs", "sheet.csv", code=1)
    assert taken.read_text() == "mine"
    assert list(Path().glob("sheet*")) == [taken]


def test_unsuitable_runs_and_options_are_refused(rate):
    copy_run("reader", saying("a"), task="babi")
    copy_run("busy", saying("a"), status="running")
    copy_run("apart", saying("a", examples=[20]))
    copy_run("tested", saying("a"), "test")
    copy_run("damaged", {"1": ["Hi"]})
    complaints = {
        "reader sheet.csv": "task=babi",
        "busy sheet.csv": "has not finished",
        "apart sheet.csv": "no opening in common",
        "tested sheet.csv": "no split in common",
        "damaged sheet.csv": "line 1: 'conversation' must be",
        "absent sheet.csv": "not a run folder",
        "ours sheet.csv": "given twice",
        "theirs sheet.xlsx": "must end in .csv",
        "theirs sheet.csv --pairs 0": "at least 1",
    }
    for arguments, complaint in complaints.items():
        assert complaint in rate("ours", *arguments.split(), code=1)
    for arguments in ("ours theirs", "--score sheet.csv --seed 0", "ours theirs sheet.csv --key key"):
        with pytest.raises(SystemExit):
            rate(*arguments.split())
    assert not list(Path().glob("sheet*"))


def test_one_rater(rate, sheet):
    output = rate("--score", save("sheet.csv", answered(sheet, "rrrrrrrbbt", "bbbbb")))
    assert output.startswith("ours against theirs")
    assert table(output) == {
        "better reply": ["70.0 [34.8, 93.3]", "20.0 [2.5, 55.6]", "10.0 [0.3, 44.5]", "10", "10", "0"],
        "easier to answer": ["0.0 [0.0, 52.2]", "100.0 [47.8, 100.0]", "0.0 [0.0, 52.2]", "5", "5", "0"],
        "better conversation": ["-", "-", "-", "0", "0", "0"],
    }


def test_raters_vote_and_each_pair_counts_once(rate, sheet):
    # By pair: win, win, lose, tie, no majority, no majority, no majority, lose.
    raters = {"ann.csv": "rrbtrrrb", "bo.csv": "rrbtbbt ", "cy.csv": "rbtrt   "}
    files = [save(name, answered(sheet, "", "", letters)) for name, letters in raters.items()]
    scores = table(rate("--score", *files, "sheet.csv"))["better conversation"]
    assert scores == ["25.0 [3.2, 65.1]", "25.0 [3.2, 65.1]", "50.0 [15.7, 84.3]", "8", "20", "3"]


def test_the_ways_of_saving_a_sheet_give_the_same_scores(rate, sheet):
    header, *rows = clean = answered(sheet, "rrrbbt", "tb r", "brrrrrrt")
    expected = rate("--score", save("clean.csv", clean))
    copies = [
        save("excel.csv", clean, "utf-8-sig", delimiter=";"),
        save("unicode.txt", clean, "utf-16", delimiter="\t"),
        save("windows.csv", clean, "cp1252"),
        save("mac.csv", clean, "mac-roman", lineterminator="\r", quoting=csv.QUOTE_ALL),
        save("sorted.csv", [header, *sorted(rows[:8])]),
        save("shouted.csv", [[f" {cell.upper()} " for cell in row] for row in clean]),
        save("titled.csv", [["Ann's ratings"], [], header, [""] * 9, *rows, ["Done!", *[""] * 8]]),
        save("columns.csv", [["Notes", *header[::-1]], *(["a\u2028b\x0c", *row[::-1]] for row in rows)]),
    ]
    for copy in copies:
        assert rate("--score", copy) == expected, copy


def test_an_unclear_sheet_is_refused_with_its_place(rate, sheet):
    header, first, second, *_ = answered(sheet, "rb")
    complaints = {
        f"line 2 ({first[-1]}): 'A?' is not an answer": [header, [*first[:3], "A?", *first[4:]]],
        "line 2: this row has answers, but '' is not a pair's id": [header, [*first[:-1], ""]],
        f"line 9: {first[-1]} is also at ann.csv, line 2": [header, first, first],
        f"line 7: {first[-1]} is above the header": [first, header, second],
        "line 1: the header has no column 'Pair'": [header[:-1], first[:-1]],
        "line 2: the header on line 1 has 9 columns": [header, first[:4]],
    }
    for complaint, rows in complaints.items():
        assert f"ann.csv, {complaint}" in rate("--score", save("ann.csv", rows), code=1)
    assert "ann.csv has no header" in rate("--score", save("ann.csv", []), code=1)
    assert "no answers in sheet.csv" in rate("--score", "sheet.csv", code=1)
    assert "Could not read absent.csv" in rate("--score", "absent.csv", code=1)
    assert "given twice" in rate("--score", save("ann.csv", [header, first]), Path("ann.csv").absolute(), code=1)


def test_a_sheet_is_scored_only_with_its_own_key(rate, sheet):
    rate("theirs", "ours", "other.csv")
    save("ann.csv", answered(sheet, "r"))
    save("bo.csv", answered(rows_of("other.csv"), "r"))
    assert rate("--score", "ann.csv").startswith("ours against theirs")
    assert rate("--score", "bo.csv").startswith("theirs against ours")
    shutil.copy("bo.csv", "sheet.csv")
    for arguments in (["ann.csv", "bo.csv"], ["bo.csv", "--key", KEY], ["sheet.csv"]):
        assert "belongs to another key" in rate("--score", *arguments, code=1)
    moved = KEY.rename("ours/key.json")
    assert "No key beside ann.csv" in rate("--score", "ann.csv", code=1)
    assert rate("--score", "ann.csv", "--key", moved).startswith("ours against theirs")
    assert "not a rating key" in rate("--score", "ann.csv", "--key", "ours/result.json", code=1)


def test_the_commands_of_the_manual_work_on_stored_runs(rate):
    writing, scoring = re.findall(r"^ +python run\.py rate (.*)$", (ROOT / "docs/rating.md").read_text(), re.MULTILINE)
    shutil.copytree(STORED / "format-1" / "dialogue", "RUN_A")
    shutil.copytree(STORED / "format-2" / "dialogue", "RUN_B")
    rate(*shlex.split(writing))
    save("SHEET.csv", answered(rows_of("SHEET.csv"), "tttt"))
    assert table(rate(*shlex.split(scoring)))["better reply"][2] == "100.0 [39.8, 100.0]"


@pytest.mark.lazy_imports
def test_rating_imports_no_torch():
    script = (
        "import sys; from rlnlp.cli import main; assert main(['rate', 'ours', 'theirs', 'sheet.csv']) == 0; "
        "assert not {'torch', 'pytorch_lightning'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
