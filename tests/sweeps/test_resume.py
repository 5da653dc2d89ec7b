import errno
import os
import signal
from unittest.mock import patch

import pytest
from forking import forked_command
from interrupting import BABI, TWO_STAGES, assert_same_result, contents, signalled, tripwire, watching_steps
from running import TINY_DCN, train

from rlnlp.cli import main
from rlnlp.runs.folder import RunFolder
from rlnlp.training.checkpoints import load_checkpoint

STATEFUL = ["objective=uncertainty", "objective.kl=0.1", "trainer.accumulate=2"]
DCN = [*TINY_DCN, "model.dropout=0.2", "stages.warm_start.steps=3", "stages.main.steps=4", "trainer.accelerator=cpu"]


def start(folder, *overrides):
    return main([*overrides, f"hydra.run.dir={folder}"])


def resume(folder):
    return main(["resume", str(folder)])


def stopped(folder, *overrides):
    with signalled(signal.SIGTERM, "main", 2):
        assert start(folder, *overrides) == 143
    return RunFolder(folder)


@pytest.mark.parametrize(
    "overrides",
    [[*TWO_STAGES, *STATEFUL, "baseline=moving_average"], [*TWO_STAGES, *STATEFUL, "baseline=learned"], DCN],
    ids=["moving_average", "learned", "dcnplus"],
)
def test_signals_in_either_stage_lose_no_step_and_change_nothing(tmp_path, overrides, capsys):
    with watching_steps() as all_steps:
        expected = train(tmp_path / "whole" / "run", *overrides)
    folder, handler = tmp_path / "run", signal.getsignal(signal.SIGTERM)
    last_warm_step = max(step for _, stage, step in all_steps if stage == "warm_start")
    with watching_steps() as steps:
        with signalled(signal.SIGINT, "warm_start", 0):
            assert start(folder, *overrides) == 130
        assert f"resume {folder}" in capsys.readouterr().err
        for at in [("warm_start", last_warm_step), ("main", 2)]:
            with signalled(signal.SIGTERM, *at):
                assert resume(folder) == 143
        assert resume(folder) == 0
    assert steps == all_steps
    assert_same_result(RunFolder(folder), expected)
    assert signal.getsignal(signal.SIGTERM) == handler


def test_a_killed_run_goes_on_from_the_clock_checkpoint(tmp_path):
    overrides = [*TWO_STAGES, "baseline=moving_average", tripwire(tmp_path, signal.SIGKILL, call=5)]
    run = RunFolder(tmp_path / "run")
    assert (
        forked_command(*overrides, "checkpoint_minutes=1e-9", f"hydra.run.dir={run.path}").returncode == -signal.SIGKILL
    )
    run.checkpoint("last").with_name(".last.pt.partial").write_bytes(b"half a checkpoint")
    with run.metrics_file.open("a") as file:
        file.write('{"step": 17, "sta')
    with watching_steps() as steps:
        assert resume(run.path) == 0
    assert steps[0] == ("run", "main", 3)
    assert_same_result(run, train(tmp_path / "whole", *overrides))


@pytest.mark.parametrize("stage", ["warm_start", "main"])
def test_a_second_ctrl_c_stops_at_once_and_the_lost_steps_are_taken_again(tmp_path, stage):
    overrides = [*TWO_STAGES, "baseline=learned"]
    with watching_steps(lambda: [signal.raise_signal(signal.SIGINT) for _ in range(2)], (stage, 9)):
        assert start(tmp_path / "run", *overrides) == 130
    with watching_steps() as steps:
        assert resume(tmp_path / "run") == 0
    assert steps[0] == ("run", stage, 0)
    assert_same_result(RunFolder(tmp_path / "run"), train(tmp_path / "whole", *overrides))


def test_a_full_disk_leaves_the_previous_checkpoint(tmp_path, capsys):
    run = stopped(tmp_path / "run", *BABI)
    saved = run.checkpoint("last").read_bytes()
    full = patch.object(os, "fsync", side_effect=OSError(errno.ENOSPC, "No space left on device"))
    try:
        with watching_steps(full.start, ("main", 4)):
            assert resume(run.path) == 1
    finally:
        full.stop()
    assert "best.pt: No space left on device" in capsys.readouterr().err
    assert run.checkpoint("last").read_bytes() == saved
    assert resume(run.path) == 0
    assert_same_result(run, train(tmp_path / "whole", *BABI))


def test_early_stopping_keeps_its_count(tmp_path):
    overrides = [*BABI, "stages.main.learning_rate=1e-9", "trainer.validate_every=0.2", "trainer.patience=4"]
    expected, run = train(tmp_path / "whole", *overrides), stopped(tmp_path / "run", *overrides)
    assert resume(run.path) == 0
    assert load_checkpoint(run.checkpoint("last"))["position"]["step"] == 5
    assert_same_result(run, expected)


def test_the_same_command_continues_and_any_other_is_refused(tmp_path, capsys):
    run = stopped(tmp_path, *BABI)
    before = contents(run.path)
    assert start(run.path, *BABI, "seed=1") == 1
    assert "holds another run" in capsys.readouterr().err and contents(run.path) == before
    with watching_steps() as steps:
        assert start(run.path, *BABI) == 0
    assert steps[0][1:] == ("main", 3)
    before = contents(run.path)
    assert (start(run.path, *BABI), resume(run.path)) == (1, 0)
    assert "holds a finished run" in capsys.readouterr().err and contents(run.path) == before


@pytest.mark.parametrize("holder", ["job", "worker0"])
def test_a_live_job_is_left_alone(tmp_path, holder, capsys):
    run = stopped(tmp_path, *BABI)
    before = contents(run.path)
    with run.locked(holder):
        assert resume(run.path) == 1
    assert "still running" in capsys.readouterr().err and contents(run.path) == before


def test_changed_or_missing_data_is_refused_without_a_trace(tmp_path, capsys, monkeypatch):
    stories = "".join(f"1 Cat{n} went to room{n % 3}.\n2 Where is Cat{n}?\troom{n % 3}\t1\n" for n in range(40))
    data = tmp_path / "stories.txt"
    data.write_text(stories)
    monkeypatch.chdir(tmp_path)
    run = stopped(tmp_path / "run", "task=babi", "data=files", "data.train=stories.txt", "stages.main.steps=5")
    monkeypatch.chdir(run.path)
    before = contents(run.path)
    data.write_text(stories.replace("room2", "attic"))
    assert resume(run.path) == 1
    assert "changed since it started" in capsys.readouterr().err
    data.unlink()
    assert resume(run.path) == 1
    assert contents(run.path) == before
    data.write_text(stories)
    assert resume(run.path) == 0
