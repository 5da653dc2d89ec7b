"""What the pages claim must follow from the conversations and the tables that they publish."""

import re
from pathlib import Path
from statistics import fmean

import pytest

from rlnlp.metrics.dialogue import new_turns

ROOT = Path(__file__).parents[2]
RESULTS = "experiments/dialogue/README.md"


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def ratios(system):
    """Its turns over the supervised model's, in each table: OpenSubtitles, then DailyDialog."""
    own, supervised = (re.findall(rf"^\| {row} \| ([\d.]+)", page(RESULTS), re.M) for row in (system, "supervised"))
    return [float(turns) / float(base) for turns, base in zip(own, supervised, strict=False)]


def test_the_counts_of_repetition_are_those_of_the_published_conversations():
    listed = re.findall(
        r"^\d+\. (.*)\n((?:    - .*\n)+)    \((\w+)\)", page("experiments/dialogue/conversations.md"), re.M
    )
    talks = [[opening, *re.findall(r"    - (.*)", replies)] for opening, replies, _ in listed]
    assert all(new_turns(turns) < len(turns) - 1 for turns in talks)
    capped = sum(stop == "cap" for *_, stop in listed)
    assert (
        f"all {len(talks)} repeat an utterance, after {fmean(map(new_turns, talks)):.1f} new turns on average, "
        f"and yet {capped} run to the cap"
    ) in " ".join(page(RESULTS).split())


@pytest.mark.parametrize("name", ["README.md", RESULTS])
def test_the_ratio_beside_the_papers_is_that_of_the_papers_objective(name):
    (claim,) = [part for part in re.split(r"\n\n|\n(?=\|)", page(name)) if "1.67x" in part]
    assert re.findall(r"[\d.]+x", claim) == [f"{ratios('paper')[0]:.2f}x", "1.67x"]
    assert "not reproduced" in claim


@pytest.mark.parametrize("name", ["docs/dialogue.md", RESULTS])
def test_no_page_offers_the_defaults_loops_as_a_gain(name):
    assert not [ratio for ratio in ratios("default") if re.search(rf"\b{ratio:.1f}\d?x", page(name))]
