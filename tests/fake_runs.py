"""Run and sweep folders with chosen results, written without training anything."""

import math
import random

from rlnlp.runs.folder import RunFolder
from rlnlp.runs.sweep import Job, SweepFolder

DIVERGED = {"status": "failed", "diverged": True, "error": "The rl loss is not finite at step 140."}
CRASHED = {"status": "failed", "error": "Out of memory."}
KILLED = {"status": "running"}
FAILED_EARLY = "failed before its config was written"
PENDING = "never started"


def config_for(overrides, samples=4, runtime=None):
    chosen = dict(override.split("=", 1) for override in overrides)
    main = {
        "estimator": {"name": "sampled", "samples": samples},
        "baseline": {"name": chosen.get("baseline", "none")},
    }
    return {
        "task": "babi",
        "seed": int(chosen.get("seed", 0)),
        "data": {"name": "babi", "tasks": chosen.get("data.tasks")},
        "model": {"name": chosen.get("model", "lstm")},
        "stages": {"warm_start": {"estimator": None, "baseline": None, "epochs": 2}, "main": main},
        "runtime": runtime or {},
        "overrides": overrides,
    }


def series_for(score, seed, steps=300, diagnostics=False):
    noise = random.Random(f"{score} {seed}")
    rows = []
    for step in range(10, steps + 1, 10):
        progress = 1 - math.exp(-step / 80)
        row = {"step": step, "stage": "warm_start" if step <= 100 else "main", "seconds": step * (0.1 + seed / 300)}
        if step <= 100:
            row["train/loss/supervised"] = 2 * (1 - progress) + noise.gauss(0, 0.03)
        else:
            reward = score / 100 * progress + noise.gauss(0, 0.01)
            row |= {"train/reward": reward, "train/advantage": noise.gauss(0, 0.01), "train/loss/rl": 1 - reward}
            row |= {"train/entropy": 1.1 - progress, "train/zero_advantage": reward**4}
        if step % 50 == 0:
            row["val/accuracy"] = score * progress
        if step % 50 == 0 and step > 100 and diagnostics:
            for name, size in {"none": 30, "leave_one_out": 2}.items():
                row[f"gradient/variance/{name}"] = size * noise.uniform(0.05, 0.1)
                row[f"gradient/noise/{name}"] = size * noise.uniform(1, 2)
                row[f"gradient/bias/{name}"] = noise.uniform(0, 0.05)
        rows.append(row)
    return rows


def write_run(path, overrides, outcome, samples=4, runtime=None, diagnostics=False, **result):
    """`outcome` is a score, or one of the constants above. `result` replaces fields of result.json."""
    run = RunFolder(path)
    if outcome == PENDING:
        return run
    path.mkdir(parents=True)
    if outcome == FAILED_EARLY:
        run.update_result(status="failed", error="No such file.")
        return run
    config = config_for(overrides, samples, runtime)
    run.write_config(config)
    run.update_result(task="babi", seed=config["seed"], demo=False, method="LSTM, warm start then REINFORCE")
    if isinstance(outcome, dict):
        run.update_result(**outcome | result)
        run.write_metric_rows(series_for(60, config["seed"], steps=150))
        return run
    tasks = config["data"]["tasks"]
    finished = {
        "status": "finished",
        "headline": "test/accuracy",
        "metrics": {"val/accuracy": outcome - 1, "test/accuracy": outcome, "test/majority": 14.9},
        "examples": {"train": 9000, "validation": 1000, "test": 1000},
        "seconds": {"prepare": 0.1, "train": 30.0, "evaluate": 0.2},
        "data": {split: f"{split[:2]}{tasks}" for split in ("train", "validation", "test")},
        "scorer": {"name": "accuracy"},
    }
    run.update_result(**finished | result)
    run.write_metric_rows(series_for(outcome, config["seed"], diagnostics=diagnostics))
    sample = {"id": "qa1-0", "input": "Mary went to the garden. Where is Mary?", "reference": ["garden"]}
    run.write_samples([sample | {"greedy": "garden", "greedy_reward": 1.0, "sample": "hall", "sample_reward": 0.0}])
    return run


def write_sweep(path, outcomes, first_seed=0, **options):
    """`outcomes` maps a setting's overrides, such as "baseline=none model=rnn", to one outcome per seed."""
    sweep = SweepFolder(path)
    sweep.create([])
    for setting, per_seed in outcomes.items():
        for seed, outcome in enumerate(per_seed, first_seed):
            overrides = ["task=babi", *setting.split(" "), f"seed={seed}"]
            sweep.add(Job(write_run(path / str(len(sweep.jobs())), overrides, outcome, **options), overrides))
    return path
