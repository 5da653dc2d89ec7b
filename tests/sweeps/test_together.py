"""A sweep's jobs are resolved together."""

import csv
import shlex
import signal

import pytest
from interrupting import BABI, signalled
from running import RUN_PY

from rlnlp.analysis.statistics.intervals import SEEDS_FOR_A_CLAIM
from rlnlp.cli import main
from rlnlp.cli.summary import _next_commands
from rlnlp.config.composing import plans_for
from rlnlp.config.registry import TASKS
from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.sweep import SweepFolder

QUANTILE = f"{RUN_PY.parent}/examples/quantile_baseline.py:Quantile"


@pytest.mark.parametrize(
    ("typed", "jobs"),
    [
        (
            "objective=supervised,rl baseline=none,learned estimator.samples=4",
            [
                "objective=supervised",
                "objective=rl baseline=none estimator.samples=4",
                "objective=rl baseline=learned estimator.samples=4",
            ],
        ),
        ("objective=supervised,rl reward=accuracy", ["objective=supervised", "objective=rl reward=accuracy"]),
        ("estimator=exact,sampled baseline=learned", ["estimator=exact", "estimator=sampled baseline=learned"]),
        ("model=lstm,memory_network model.hops=2", ["model=lstm", "model=memory_network model.hops=2"]),
        ("model=lstm,memory_network ++model.hops=2", ["model=lstm", "model=memory_network ++model.hops=2"]),
        ("logger=local,wandb wandb.group=a", ["logger=local", "logger=wandb wandb.group=a"]),
        # `clipped` does not also run with its default baseline, which nobody asked for.
        (
            "estimator=clipped,sampled baseline=dynamic_critical,none",
            [
                "estimator=clipped baseline=none",
                "estimator=sampled baseline=dynamic_critical",
                "estimator=sampled baseline=none",
            ],
        ),
        ("baseline=none estimator.samples=1,null seed=3,3", ["baseline=none estimator.samples=1 seed=3"]),
    ],
)
def test_a_key_applies_to_the_jobs_that_use_it_and_duplicates_run_once(typed, jobs):
    assert [" ".join(plan.overrides[1:]) for plan in plans_for(["task=babi", *typed.split()])] == jobs


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("objective=supervised baseline=none,learned", "baseline=none does not apply to objective=supervised"),
        ("model=lstm,rnn model.hops=2", "model.hops is not a setting"),
        ("baseline=none,learned baseline.level=0.2,0.4", "baseline.level is not a setting"),
        ("reward=accuracy,f1", "reward=f1 does not apply"),
    ],
)
def test_what_no_job_uses_is_refused_before_any_starts(typed, message, tmp_path, capsys):
    assert main(["-m", "task=babi", *typed.split(), f"hydra.sweep.dir={tmp_path}/sweep"]) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "sweep").exists()


def test_a_single_run_of_an_experiment_still_refuses_a_key(tmp_path, capsys):
    assert main(["experiment=squad_cpu", "model.hops=2", f"hydra.run.dir={tmp_path}/run"]) == 1
    assert "model.hops is not a setting" in capsys.readouterr().err


def test_a_control_shares_a_sweep_through_a_stop_and_in_the_report(tmp_path, capsys):
    methods = ["objective=supervised,rl", f"baseline=leave_one_out,{QUANTILE}", "baseline.level=0.25"]
    with signalled(signal.SIGTERM, "0", "main", 0):
        assert main(["-m", *BABI, "limit.steps=2", *methods, "seed=0,1", f"hydra.sweep.dir={tmp_path}"]) == 143
    assert main(["resume", str(tmp_path)]) == 0
    plans = [job.folder.plan() for job in SweepFolder(tmp_path).jobs()]
    baselines = [plan.stages["main"].baseline for plan in plans[::2]]
    assert [plan.seed for plan in plans] == [0, 1] * 3
    assert (baselines[0], baselines[1].name, baselines[2].level) == (None, "leave_one_out", 0.25)
    with (tmp_path / "results.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["setting"] for row in rows[::2]] == [
        "objective=supervised",
        "objective=rl baseline=leave_one_out",
        f"objective=rl baseline={QUANTILE} baseline.level=0.25",
    ]
    assert "=null" not in capsys.readouterr().out
    assert all("2 paired seeds" in row["verdict"] or "not 2" in row["verdict"] for row in rows[2:])


def test_prepare_covers_the_sweep_that_an_experiment_records():
    plans = plans_for(["experiment=babi_article", "model=rnn", "seed=0"], with_recorded=True)
    assert [plan.data["tasks"] for plan in plans] == [[2], [7], [16], [20]]


def test_jobs_whose_settings_all_conflict_do_not_start():
    with pytest.raises(UserError, match="samples=2 or more"):
        plans_for(["task=babi", "baseline=leave_one_out,group_normalized", "estimator.samples=1"])


@pytest.mark.parametrize("task", TASKS)
def test_the_suggested_sweep_is_a_fair_comparison_with_its_control(task, tmp_path):
    run = RunFolder(tmp_path)
    run.update_result(status="finished")
    run.write_config(plans_for([f"task={task}"])[0].model_dump(mode="json"))
    flag, *overrides, seeds = shlex.split(_next_commands(run, "answer")[-1])
    assert flag == "-m" and len(set(seeds.removeprefix("seed=").split(","))) >= SEEDS_FOR_A_CLAIM
    control, *methods = plans = plans_for(overrides)
    assert {stage.objective.name for stage in control.stages.values()} == {"supervised"}
    first, second = (list(plan.stages.values())[-1] for plan in methods)
    assert first.baseline.name != second.baseline.name
    assert first.model_dump(exclude={"baseline"}) == second.model_dump(exclude={"baseline"})
    # Everything but the method is equal, the number of steps included.
    method = {"objective", "estimator", "baseline", "reward"}
    assert (
        len({plan.model_dump_json(exclude={"overrides": True, "stages": {"__all__": method}}) for plan in plans}) == 1
    )
