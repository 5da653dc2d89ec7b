import gc
import json
import signal
import weakref
from unittest.mock import patch

import pytest
from example_rows import ROWS
from interrupting import BABI, TWO_STAGES, assert_same_result, contents, signalled, watching_steps
from running import TINY_DCN

from rlnlp.cli import main
from rlnlp.jobs import stage
from rlnlp.runs.sweep import SweepFolder
from rlnlp.training.preparing import prepare


def sweep(folder, *overrides, code=0):
    assert main(["-m", *overrides, f"hydra.sweep.dir={folder}"]) == code
    return SweepFolder(folder)


def statuses(folder):
    return [job.status for job in SweepFolder(folder).jobs()]


def test_a_comparison_ends_with_its_table_and_report(tmp_path, capsys, with_figures):
    choices = ["baseline=none,self_critical,leave_one_out", "estimator.samples=4", "seed=0,1"]
    sweep(tmp_path, *TINY_DCN, "stages.main.steps=1", *choices)
    printed = capsys.readouterr().out
    assert "baseline=leave_one_out against baseline=none" in printed
    assert printed.endswith(f"Report: {tmp_path}/report.html\n")


def test_failed_jobs_are_recorded_and_the_others_go_on(tmp_path, capsys):
    reward = tmp_path / "reward.py"
    reward.write_text("def one(predictions, *_): return [1 / 0]")
    choices = [f"reward.function={reward}:one,null", "baseline=leave_one_out", "estimator.samples=1,2"]
    jobs = sweep(tmp_path / "sweep", *BABI, *choices, code=1).jobs()
    assert [job.status for job in jobs] == ["failed", "failed", "failed", "finished"]
    assert "estimator.samples=2 or more" in jobs[0].folder.result()["error"]
    assert "ZeroDivisionError" in jobs[1].folder.result()["error"]
    printed = capsys.readouterr()
    assert "3 of 4 jobs did not finish" in printed.err and "Report:" in printed.out
    reward.write_text("def one(predictions, *_): return [1.0] * len(predictions)")
    assert main(["resume", str(tmp_path / "sweep")]) == 1
    assert [job.status for job in jobs] == ["failed", "finished", "failed", "finished"]
    assert "error" not in jobs[1].folder.result()


@pytest.mark.parametrize("requeued", [False, True])
def test_a_stopped_sweep_runs_only_what_is_unfinished(tmp_path, requeued, capsys):
    with signalled(signal.SIGTERM, "1", "main", 4):
        jobs = sweep(tmp_path, *BABI, "seed=0,1,2", code=143).jobs()
    assert f"resume {tmp_path}\n" in capsys.readouterr().err
    assert statuses(tmp_path) == ["finished", "running", "pending"]
    sweep(tmp_path, *BABI, "seed=3,4,5", code=1)
    with watching_steps() as steps:
        if requeued:
            sweep(tmp_path, *BABI, "seed=0,1,2")
        else:
            assert main(["resume", str(tmp_path)]) == 0
    assert steps == [("1", "main", step) for step in range(5, 12)] + [("2", "main", step) for step in range(12)]
    assert jobs[2].folder.plan().seed == 2 and "Report:" in capsys.readouterr().out
    before = contents(tmp_path)
    sweep(tmp_path, *BABI, "seed=0,1,2", code=1)
    assert contents(tmp_path) == before


def test_a_damaged_job_is_named_and_left_alone_while_the_others_go_on(tmp_path, capsys):
    with signalled(signal.SIGTERM, "main", 0):
        sweep(tmp_path, *BABI, "limit.steps=2", "seed=0,1,2,3", code=143)
    damaged = {
        tmp_path / "0/config.json": "[]",
        tmp_path / "1/result.json": "{",
        tmp_path / "2/result.json": '{"format": 2}',
    }
    for path, text in damaged.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    assert main(["resume", str(tmp_path)]) == 1
    assert statuses(tmp_path) == ["unreadable"] * 3 + ["finished"]
    printed = capsys.readouterr()
    assert " 1/4 " in printed.out
    assert all(str(path) in printed.err and path.read_text() == text for path, text in damaged.items())


def test_resume_passes_over_a_live_job(tmp_path):
    with signalled(signal.SIGINT, "main", 0):
        live = sweep(tmp_path, *BABI, "seed=0,1", code=130).jobs()[0].folder
    with live.locked():
        assert main(["resume", str(tmp_path)]) == 1
    assert statuses(tmp_path) == ["running", "finished"]


def test_a_warm_start_is_trained_once_per_seed_and_changes_no_result(tmp_path):
    choices = [*TWO_STAGES, "objective.kl=0.1", "baseline=moving_average,learned", "seed=0,1"]
    with watching_steps() as steps:
        shared = sweep(tmp_path / "shared", *choices)
        unshared = sweep(tmp_path / "unshared", *choices, "share_stages=false")
    assert [name for name, *at in steps if at == ["warm_start", 0]] == ["0", "1", "0", "1", "2", "3"]
    for job, expected in zip(shared.jobs(), unshared.jobs(), strict=True):
        assert_same_result(job.folder, expected.folder)


@pytest.mark.parametrize(
    "choice", ["stages.warm_start.learning_rate=0.1,0.01", "trainer.gradient_clip=1,2", "data.train_examples=90,96"]
)
def test_a_stage_that_was_fed_differently_is_not_shared(tmp_path, choice):
    with watching_steps() as steps:
        sweep(tmp_path, *TWO_STAGES, "limit.steps=1", choice)
    assert ("1", "warm_start", 0) in steps


def test_a_mistyped_sweep_leaves_its_folder_free(tmp_path, capsys):
    sweep(tmp_path, *BABI, "baseline=none,nothing", code=1)
    assert "There is no baseline=nothing" in capsys.readouterr().err
    sweep(tmp_path, *BABI, "baseline=none")


def test_after_prepare_no_job_reads_the_data(tmp_path):
    choices = [*BABI, f"cache_dir={tmp_path}/cache", "model.max_words=20,30", "limit.steps=1"]
    assert main(["prepare", *choices]) == 0
    with patch.object(prepare, "_read", side_effect=AssertionError):
        sweep(tmp_path / "sweep", *choices)


def test_prepare_counts_overlap_and_cut_text_as_training_does(tmp_path, capsys):
    rows = [ROWS["dcnplus"](n) for n in range(8)]
    rows[0]["context"] += " It rained." * 30
    for split, part in {"train": rows[:5], "validation": rows[4:]}.items():
        (tmp_path / f"{split}.json").write_text(json.dumps(part))
    files = [f"data.{split}={tmp_path}/{split}.json" for split in ("train", "validation")]
    choices = ["task=dcnplus", "size=small", "data=files", *files, "model.max_training_words=40", "seed=0,1"]
    assert main(["prepare", *choices]) == 0
    printed = capsys.readouterr().err
    assert printed.count("the inputs of 1 of 4 validation examples (25.0%) were trained on") == 1
    assert printed.count("1 of 5 training examples (20.0%) were cut") == 1


def test_a_job_keeps_nothing_alive(tmp_path):
    networks, alive, build = [], [], stage.build_module

    def watch(session, name):
        alive.append(sum(network() is not None for network in networks))
        networks.append(weakref.ref(session.network))
        return build(session, name)

    gc.disable()  # whatever is freed, the program itself freed
    try:
        with patch.object(stage, "build_module", watch):
            sweep(tmp_path, *BABI, "limit.steps=1", "seed=0,1,2")
    finally:
        gc.enable()
    assert alive == [0, 0, 0]
