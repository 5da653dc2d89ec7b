"""The tutorial's files and commands, taken from the page and run in its order at a tiny size."""

import csv
import json
import re
import shlex
from pathlib import Path

import torch

from rlnlp.cli import main
from rlnlp.core import Method, Sampled, TablePolicy

PAGE = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")
TINY = ["data.train_examples=32", "data.validation_examples=8", "stages.main.steps=1", "trainer.threads=1"]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def commands():
    return [shlex.split(block.replace("\\\n", " "))[1:] for block in blocks("sh") if block.startswith("rlnlp ")]


def test_the_commands_lead_to_a_report_on_the_readers_baseline(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (baseline,), (question,) = blocks("python"), blocks("json")
    Path("my_baseline.py").write_text(baseline)
    Path("question.jsonl").write_text(question)
    printed = []
    for words in commands():
        assert main([*words, *TINY] if "task=babi" in words else words) == 0
        output = capsys.readouterr()
        printed.append(output.out + output.err)

    first_run, prediction, smoke_run, _, report = printed
    shown_first_run, shown_prediction, shown_smoke_run, shown_report = blocks("text")
    assert "\n".join(shown_first_run.splitlines()[:2]) in first_run
    assert "\n".join(shown_smoke_run.splitlines()[:2]) in smoke_run
    assert json.loads(prediction).keys() == json.loads(shown_prediction).keys()
    comparisons = re.compile(r"^(\S+ against \S+):", re.MULTILINE)
    assert comparisons.findall(report) == comparisons.findall(shown_report) != []

    files = re.findall(r"^\| `([\w.]+\.(?:svg|jsonl?))` \|", PAGE, re.MULTILINE)
    assert {path.name for path in Path("first").iterdir()} >= set(files) != set()
    assert Path("sweep/report.html").is_file()
    assert len(list(csv.DictReader(Path("sweep/results.csv").read_text().splitlines()))) == 20


def test_the_baseline_gives_tied_rewards_the_advantages_that_the_page_describes():
    names = {}
    exec(blocks("python")[0], names)
    method = Method(estimator=Sampled(4), baseline=names["Smoothed"]())
    all_wrong_and_all_right = torch.tensor([[0.0] * 4, [1.0] * 4])
    loss = method(TablePolicy(torch.zeros(2, 3)), lambda outcomes: all_wrong_and_all_right)
    assert loss.series["advantage"].tolist() == [-0.125, 0.125]
