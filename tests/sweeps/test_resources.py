"""What each job gets of a cluster, or of a machine's GPUs."""

import os
import re
import signal
import subprocess
import sys
import time

import pytest
import torch
from interrupting import BABI
from running import RUN_PY

from rlnlp.cli import main
from rlnlp.cli.launching import gpus
from rlnlp.cli.launching.slurm import check_tasks
from rlnlp.errors import UserError
from rlnlp.jobs.workers import _meeting_place
from rlnlp.runs.sweep import SweepFolder


def stand_in_slurm(folder):
    """Its `sbatch` keeps each script under the job's number, and starts nothing."""
    scripts = {
        "sbatch": f'cp "$1" {folder}/$$.job; echo "Submitted batch job $$"',
        "scancel": f'echo "$@" > {folder}/cancelled',
        "sacct": "",
        "srun": "",
    }
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


def submit_and_stop(folder, stop, jobs, *overrides):
    slurm = ["hydra/launcher=submitit_slurm", f"hydra.sweep.dir={folder}/sweep"]
    command = [sys.executable, RUN_PY, "-m", "task=babi", *overrides, *slurm]
    with subprocess.Popen(command, env=stand_in_slurm(folder), stderr=subprocess.PIPE, text=True) as process:
        deadline = time.monotonic() + 60
        while len(list(folder.glob("sweep/.submitit/*/*_submitted.pkl"))) < jobs and time.monotonic() < deadline:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.05)
        process.send_signal(stop)
        assert process.wait(60) == 128 + stop
        return process.stderr.read()


def test_each_job_asks_slurm_for_what_it_needs_and_ctrl_c_cancels_them(tmp_path):
    choices = ["seed=0,1", "trainer.devices=1,4", "trainer.accelerator=cpu,cuda"]
    printed = submit_and_stop(tmp_path, signal.SIGINT, 8, *choices)
    asked = [dict(re.findall(r"#SBATCH --([\w-]+)=(\S+)", path.read_text())) for path in tmp_path.glob("*.job")]
    assert {(each.get("gpus-per-node"), each["cpus-per-task"], each["array"]) for each in asked} == {
        (None, "4", "0-1%2"),
        (None, "16", "0-1%2"),
        ("1", "4", "0-1%2"),
        ("4", "16", "0-1%2"),
    }
    assert set((tmp_path / "cancelled").read_text().split()) == {path.stem for path in tmp_path.glob("*.job")}
    assert "Cancelled in Slurm" in printed
    assert [job.overrides[1] for job in SweepFolder(tmp_path / "sweep").jobs()] == ["seed=0", "seed=1"] * 4


def test_another_signal_leaves_the_jobs_in_slurm_and_says_how_to_cancel_them(tmp_path):
    printed = submit_and_stop(tmp_path, signal.SIGTERM, 1, "baseline=leave_one_out", "estimator.samples=1,2")
    (job,) = tmp_path.glob("*.job")
    assert f"scancel {job.stem}\n" in printed and not (tmp_path / "cancelled").exists()
    assert [job.status for job in SweepFolder(tmp_path / "sweep").jobs()] == ["failed", "pending"]


def test_a_batch_script_may_count_its_tasks_with_ntasks(monkeypatch):
    monkeypatch.setattr(os, "environ", {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "2", "SLURM_NODELIST": "node[3-4]"})
    check_tasks(2)
    assert _meeting_place(2)["MASTER_ADDR"] == "node3"
    os.environ["SLURM_NTASKS"] = "8"
    with pytest.raises(UserError, match="--nodes=2 --ntasks-per-node=1"):
        check_tasks(2)


@pytest.fixture
def start_process(monkeypatch, tmp_path):
    """Stands for a new process on a machine with three GPUs, and returns its list of them and the slots it holds."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)

    def start(devices=1, **environment):
        monkeypatch.setattr(gpus, "_slots", [])
        monkeypatch.setattr(os, "environ", environment)
        gpus.take_gpus(tmp_path, devices)
        gpus.take_gpus(tmp_path, devices)  # its second job
        return environment["CUDA_VISIBLE_DEVICES"], gpus._slots

    return start


def test_parallel_processes_take_the_least_used_gpus(start_process):
    started = [start_process() for _ in range(4)]
    assert [visible for visible, _ in started] == ["0,1,2", "1,0,2", "2,0,1", "0,1,2"]
    started[1][1][0].release()  # the second process ends
    assert start_process(devices=2, CUDA_VISIBLE_DEVICES="5,6,7")[0] == "6,7,5"


def test_submitits_local_jobs_see_the_gpus_that_the_sweep_saw(start_process, monkeypatch):
    monkeypatch.setattr(os, "environ", {"CUDA_VISIBLE_DEVICES": "5,6,7"})
    gpus.pass_on_visible_gpus()
    inherited = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    started = [start_process(**inherited) for _ in range(2)]
    assert [visible for visible, _ in started] == ["5,6,7", "6,5,7"]


def test_a_job_of_a_sweep_takes_its_gpus_before_it_trains(tmp_path, monkeypatch):
    taken = []
    monkeypatch.setattr("rlnlp.cli.launching.jobs.take_gpus", lambda *arguments: taken.append(arguments))
    monkeypatch.setattr("rlnlp.cli.launching.jobs.train", lambda *_, **__: taken.append("trained"))
    main(["-m", *BABI, "trainer.accelerator=auto,cpu", "trainer.devices=2", f"hydra.sweep.dir={tmp_path}"])
    assert taken == [(tmp_path, 2), "trained", "trained"]
