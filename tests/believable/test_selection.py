"""The split that is reported never picks the weights."""

from unittest.mock import patch

import pytest
from reporting import report_on
from running import TINY, train

from rlnlp.training.checkpoints import load_checkpoint
from rlnlp.training.module import PolicyGradientModule

BABI = ["task=babi", *TINY, "model.hidden=8", "stages.main.steps=4", "trainer.validate_every=0.01"]
PEAKS = {"validation": 2, "selection": 3}


def trained_with_peaks(folder, *overrides):
    """A run whose held-out splits score best at different steps."""
    steps = dict.fromkeys(PEAKS, 0)

    def validate(_, split, outputs):
        steps[split] += 1
        return {"accuracy": 0.0}, -abs(steps[split] - PEAKS[split])

    with patch.object(PolicyGradientModule, "validate", validate):
        return train(folder, *BABI, *overrides)


@pytest.mark.parametrize(
    ("overrides", "picked_on", "step"),
    [
        ([], None, 4),
        (["data.test_examples=8"], "validation", 2),
        (["data.test_examples=8", "trainer.keep=last"], None, 4),
        (["trainer.keep=best"], "selection", 3),
        (["trainer.patience=1", "stages.main.steps=9"], "selection", 4),
        (["trainer.keep=best", "trainer.selection_share=null"], "validation", 2),
    ],
)
def test_which_split_picks_the_weights(overrides, picked_on, step, tmp_path):
    run = trained_with_peaks(tmp_path / "run", *overrides)
    assert (run.result().get("picked_on"), load_checkpoint(run.checkpoint("best"))["step"]) == (picked_on, step)


def test_the_selection_split_comes_out_of_the_training_data(tmp_path):
    last, best = (train(tmp_path / keep, *BABI, f"trainer.keep={keep}").result() for keep in ("last", "best"))
    assert best["examples"]["train"] + best["examples"]["selection"] == last["examples"]["train"]
    assert best["data"]["validation"] == last["data"]["validation"]


def test_insisting_is_shown_and_earns_no_verdict(tmp_path, capsys):
    runs = [
        train(tmp_path / f"{keep}{seed}", *BABI, f"trainer.keep={keep}", "trainer.selection_share=null", f"seed={seed}")
        for keep in ("last", "best")
        for seed in (0, 1)
    ]
    assert capsys.readouterr().out.count("the validation split picked the weights") == 2
    table, rows = report_on(*(run.path for run in runs))
    assert "trainer.keep=best: the validation split picked the weights" in table
    assert rows[-1]["verdict"] == "no verdict: only this setting picked its weights on this split"


def test_a_start_that_was_picked_on_the_reported_split_is_named(tmp_path):
    train(tmp_path / "start", *BABI, "data.test_examples=8")
    notes = train(tmp_path / "run", *BABI, "init_from=start").result()["starting_notes"]
    assert notes == ["start picked its weights on this validation split"]
