"""What the pages claim must follow from the conversations and the tables that they publish."""

import re
from pathlib import Path

import pytest

from rlnlp.metrics.dialogue import has_repeat

ROOT = Path(__file__).parents[2]
RESULTS = "experiments/dialogue/README.md"


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def first_scores(system):
    """From each table that has the system."""
    return [float(score) for score in re.findall(rf"^\| {system} \| ([\d.]+)", page(RESULTS), re.M)]


def test_the_counts_of_repetition_are_those_of_the_published_conversations():
    text, repeats = page("experiments/dialogue/conversations.md"), []
    for opening, table in re.findall(r"A:\*\* (.*)\n\n((?:\|.*\n)+)", text):
        rows = [line.split(" | ")[1:] for line in table.splitlines()[2:]]
        repeats.append([has_repeat([opening, *turns]) for turns in zip(*rows, strict=True)])
    assert len(repeats) == 20
    rl, supervised, blocked = map(sum, zip(*repeats, strict=True))
    assert f"in {rl} of those of `rl`, {supervised} of `supervised` and {blocked} of `blocked`" in text


def test_the_readme_gives_the_tables_repeats():
    scores = "; ".join(f"{first_scores(system)[0]:.0f}%" for system in ("supervised", "blocked", "rl"))
    assert f"| {scores} |" in page("README.md")


@pytest.mark.parametrize("name", ["README.md", RESULTS])
def test_the_ratio_beside_the_papers_is_that_of_the_papers_objective(name):
    (claim,) = [part for part in re.split(r"\n\n|\n(?=\|)", page(name)) if "1.67x" in part]
    ratio = first_scores("paper")[-1] / first_scores("supervised")[-1]
    assert re.findall(r"[\d.]+x", claim) == [f"{ratio:.2f}x", "1.67x"]
    assert "not reproduced" in claim
