"""A run is known by everything that fed it: in a report, on resuming, in shared stages and in the cache."""

import json
import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from example_rows import ROWS
from interrupting import contents, signalled, watching_steps
from reporting import report_on, seeds_by_setting
from running import RUN_PY, TINY, TINY_DCN, open_session, train

from rlnlp.cli import main
from rlnlp.jobs.stage import build_datamodule, build_module
from rlnlp.plugins import own_code
from rlnlp.runs.folder import RunFolder

BABI = ["task=babi", *TINY, "model.hidden=8", "stages.main.steps=4"]
BASELINE = """
from rlnlp.core import Baseline
from levels import LEVEL

class Level(Baseline):
    def value(self, trial):
        return trial.rewards * 0 + LEVEL
"""
RIGHT = "return [SIGN * (prediction in own) for prediction, own in zip(predictions, references)]"
LAZY_SIGN = """
class Sign:
    def __mul__(self, other):
        with open("sign.txt") as file:
            return other * int(file.read())

SIGN = Sign()
"""
IN_A_THREAD = """
from concurrent.futures import ThreadPoolExecutor

def read():
    with open("sign.txt") as file:
        return int(file.read())

with ThreadPoolExecutor(1) as pool:
    SIGN = pool.submit(read).result()
"""
OUTSIDE_SCORER = """
import pathlib, subprocess, tempfile

def reward(predictions, references, examples):
    with tempfile.TemporaryDirectory() as folder:
        scores = pathlib.Path(FOLDER, "scores.txt")
        subprocess.run(f"echo 0.$$ > '{scores}'", shell=True, check=True)
        return [float(scores.read_text())] * len(predictions)
"""
REWARDS = {
    "itself": ({"mine.py": "SIGN = +1"}, "mine.py"),
    "an import": ({"mine.py": "from signs import SIGN", "signs.py": "SIGN = +1"}, "signs.py"),
    "a package": (
        {"mine.py": "from kit import SIGN", "kit/__init__.py": "from .signs import SIGN", "kit/signs.py": "SIGN = +1"},
        "kit/signs.py",
    ),
    "a script": ({"mine.py": "import runpy\nSIGN = runpy.run_path('s.py')['SIGN']", "s.py": "SIGN = +1"}, "s.py"),
    "a data file": ({"mine.py": "SIGN = int(open('sign.txt').read())", "sign.txt": "+1"}, "sign.txt"),
    "a file that it reads when called": ({"mine.py": LAZY_SIGN, "sign.txt": "+1"}, "sign.txt"),
    "a file that a thread reads": ({"mine.py": IN_A_THREAD, "sign.txt": "+1"}, "sign.txt"),
    # Python sees neither of these opened, as it does not when a compiled library loads weights.
    "a model's folder": (
        {"mine.py": "SIGN = int(open('rm/config.json').read())", "rm/config.json": "1", "rm/model.safetensors": "+1"},
        "rm/model.safetensors",
    ),
    "weights by name": ({"mine.py": "SIGN, WEIGHTS = 1, 'judge.onnx'", "judge.onnx": "+1"}, "judge.onnx"),
}


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text + "\n")
        os.utime(name, (time.time() - 1,) * 2)  # as if typed: one that is brand new would pass for the reward's output


def write_reward(kind):
    """Returns the file that holds the reward's sign."""
    files, decisive = REWARDS[kind]
    write(files | {"mine.py": f"{files['mine.py']}\ndef reward(predictions, references, examples):\n    {RIGHT}"})
    return Path(decisive)


def edit(path, old="+1", new="-1"):
    assert old in Path(path).read_text()
    write({path: Path(path).read_text().replace(old, new).removesuffix("\n")})


def write_stories(name, numbers):
    Path(name).write_text(json.dumps([ROWS["babi"](n) | {"answer": f"room{n % 3}"} for n in numbers]))


def two_seeds_then_another(tmp_path, overrides, change):
    runs = [train(tmp_path / str(seed), *overrides, f"seed={seed}").path for seed in (0, 1)]
    change()
    return seeds_by_setting(*runs, train(tmp_path / "2", *overrides, "seed=2").path)


def stopped(folder, *overrides):
    with signalled(signal.SIGTERM, "main", 1):
        assert main([*overrides, f"hydra.run.dir={folder}"]) == 143
    return RunFolder(folder)


def test_a_changed_module_of_a_baseline_makes_another_setting(tmp_path, new_process):
    write({"level.py": BASELINE, "levels.py": "LEVEL = +1"})
    found = two_seeds_then_another(
        tmp_path, [*BABI, "baseline=level.py:Level"], lambda: (edit("levels.py"), new_process())
    )
    assert list(found.values()) == [[0, 1], [2]]
    assert all("code levels.py=" in label for label in found)


def test_a_module_that_is_still_in_memory_is_recorded_as_it_ran(tmp_path, new_process):
    write({"level.py": BASELINE, "levels.py": "LEVEL = +1"})
    found = two_seeds_then_another(tmp_path, [*BABI, "baseline=level.py:Level"], lambda: edit("levels.py"))
    assert list(found.values()) == [[0, 1, 2]]
    assert (tmp_path / "2" / "user_code" / "levels.py").read_text() == "LEVEL = +1\n"


def test_a_changed_reward_makes_another_setting(tmp_path, new_process):
    decisive = write_reward("a file that it reads when called")
    found = two_seeds_then_another(tmp_path, [*BABI, "reward=mine.py:reward"], lambda: edit(decisive))
    assert list(found.values()) == [[0, 1], [2]]


def test_a_changed_task_makes_another_setting(tmp_path, new_process):
    shutil.copy(RUN_PY.parent / "examples" / "ratings_task.py", "stars.py")
    overrides = ["task=stars.py:RATINGS", *TINY, "stages.main.steps=2"]
    found = two_seeds_then_another(tmp_path, overrides, lambda: (edit("stars.py", '"""', '""" '), new_process()))
    assert list(found.values()) == [[0, 1], [2]]


def test_a_changed_vectors_file_makes_another_setting(tmp_path):
    write({"words.txt": "the +1 2\nof 3 4"})
    overrides = [*TINY_DCN, "stages.main.steps=1", "model.vectors=words.txt"]
    assert list(two_seeds_then_another(tmp_path, overrides, lambda: edit("words.txt")).values()) == [[0, 1], [2]]


def test_a_retrained_starting_run_makes_another_setting(tmp_path):
    def train_start(seed):
        shutil.rmtree(tmp_path / "start", ignore_errors=True)
        train(tmp_path / "start", *BABI, f"seed={seed}")

    train_start(0)
    found = two_seeds_then_another(tmp_path, [*BABI, "init_from=start"], lambda: train_start(8))
    assert list(found.values()) == [[0, 1], [2]]


def test_seeds_with_warm_starts_of_their_own_are_pooled_if_those_are_one_setting(tmp_path):
    for seed, steps in enumerate([4, 4, 3]):
        shutil.rmtree(tmp_path / "start", ignore_errors=True)
        train(tmp_path / "start", *BABI[:-1], f"stages.main.steps={steps}", f"seed={seed}")
        train(tmp_path / str(seed), *BABI, "init_from=start", f"seed={seed}")
    assert list(seeds_by_setting(*(tmp_path / seed for seed in "012")).values()) == [[0, 1], [2]]


@pytest.mark.parametrize("kind", REWARDS)
def test_resuming_refuses_a_changed_reward_by_the_files_name(kind, tmp_path, new_process, capsys):
    decisive = write_reward(kind)
    run = stopped(tmp_path / "run", *BABI, "reward=mine.py:reward")
    before = contents(run.path)
    edit(decisive)
    new_process()
    assert main(["resume", "run"]) == 1
    assert f": {decisive} changed since it started" in capsys.readouterr().err
    assert contents(run.path) == before
    if decisive.suffix == ".py":
        shutil.copy(run.code / decisive, decisive)
    else:
        edit(decisive, "-1", "+1")
    new_process()
    assert main(["resume", "run"]) == 0


def test_the_copy_of_the_code_is_never_imported(tmp_path, new_process):
    write_reward("an import")
    run = stopped(tmp_path / "run", *BABI, "reward=mine.py:reward")
    assert {path.name for path in run.code.iterdir()} == {"mine.py", "signs.py"}
    for path in run.code.iterdir():
        path.write_text("raise SystemExit(99)")
    new_process()
    assert main(["resume", "run"]) == 0


def test_a_log_that_the_reward_keeps_is_no_input(tmp_path):
    log = "import pathlib\nLOG = pathlib.Path('log.txt')\nLOG.write_text(LOG.read_text() + 'x')\nSIGN = 1"
    write({"log.txt": "", "mine.py": f"{log}\ndef reward(predictions, references, examples):\n    {RIGHT}"})
    found = two_seeds_then_another(tmp_path, [*BABI, "reward=mine.py:reward"], lambda: None)
    assert list(found.values()) == [[0, 1, 2]]


@pytest.mark.parametrize("folder", ["folder", "'.'"])
def test_what_an_outside_scorer_writes_is_no_input(folder, tmp_path):
    write({"mine.py": OUTSIDE_SCORER.replace("FOLDER", folder)})
    run = stopped(tmp_path / "run", *BABI, "reward=mine.py:reward")
    assert main(["resume", "run"]) == 0
    assert list(run.result()["inputs"]["code"]) == ["mine.py"]


def test_a_reward_that_builds_a_cache_is_one_setting_throughout_a_sweep(tmp_path):
    cached = "import os, shutil\nif not os.path.exists('cache'):\n    shutil.copy('sign.txt', 'cache')"
    reward = f"{cached}\nSIGN = int(open('cache').read())\ndef reward(predictions, references, _):\n    {RIGHT}"
    write({"mine.py": reward, "sign.txt": "+1"})
    assert main(["-m", *BABI, "reward=mine.py:reward", "seed=0,1", "hydra.sweep.dir=sweep"]) == 0
    assert list(seeds_by_setting(tmp_path / "sweep").values()) == [[0, 1]]


def test_the_copy_of_a_private_file_is_private(tmp_path, new_process):
    write_reward("an import").chmod(0o600)
    run = train(tmp_path / "run", *BABI, "reward=mine.py:reward")
    assert (run.code / "signs.py").stat().st_mode & 0o777 == 0o600


def test_two_tasks_may_share_vectors_in_one_sweep():
    assert main(["-m", "task=dcnplus,refresh", "debug=smoke", "limit.examples=8", "hydra.sweep.dir=sweep"]) == 0


def test_an_edit_during_the_warm_start_does_not_reach_the_run(tmp_path):
    decisive = write_reward("itself")
    with watching_steps(lambda: edit(decisive), ("warm_start", 0)):
        run = train(tmp_path / "run", *BABI, "stages.warm_start.steps=2", "reward=mine.py:reward")
    assert run.metric_rows()[-1]["train/reward"] > 0
    assert "+1" in (run.code / "mine.py").read_text()


def test_a_reward_that_failed_before_any_work_was_kept_may_be_mended(tmp_path):
    edit(write_reward("itself"), "+1", "None")
    assert main(["-m", *BABI, "reward=mine.py:reward", "seed=0,1", "hydra.sweep.dir=sweep"]) == 1
    edit("mine.py", "None", "+1")
    assert main(["resume", "sweep"]) == 0


def test_a_sweeps_pending_jobs_refuse_changed_data_by_the_files_name(tmp_path, capsys):
    write_stories("stories.json", range(40))
    overrides = ["task=babi", "data=files", "data.train=stories.json", "size=small", "stages.main.steps=3", "seed=0,1"]
    with signalled(signal.SIGTERM, "0", "main", 1):
        assert main(["-m", *overrides, "hydra.sweep.dir=sweep"]) == 143
    write_stories("stories.json", range(41))
    assert main(["resume", "sweep"]) == 1
    said = capsys.readouterr().err
    assert "(stories.json) changed since it started" in said
    assert "stories.json changed since job 0 of this sweep ran" in said
    write_stories("stories.json", range(40))
    assert main(["resume", "sweep"]) == 0
    assert list(seeds_by_setting(tmp_path / "sweep").values()) == [[0, 1]]


def test_resuming_needs_no_starting_run_any_more(tmp_path):
    train(tmp_path / "start", *BABI)
    expected = train(tmp_path / "whole", *BABI, "init_from=start", "seed=1").result()
    run = stopped(tmp_path / "run", *BABI, "init_from=start", "seed=1")
    shutil.rmtree(tmp_path / "start")
    assert main(["resume", "run"]) == 0
    for key in ("metrics", "weights", "inputs", "assets", "overlap"):
        assert run.result()[key] == expected[key]


@pytest.mark.parametrize("source", ["a module", "a file", "the environment"])
def test_candidates_are_never_stale(source, tmp_path, new_process, monkeypatch):
    sign = {
        "a module": "__import__('signs').SIGN",
        "a file": "int(pathlib.Path('sign.txt').read_text())",
        "the environment": "int(os.environ['SIGN'])",
    }[source]
    reward = f"def reward(predictions, *_):\n    sign = {sign}\n    return [sign * len(str(p)) for p in predictions]"
    write({"mine.py": f"import os, pathlib\n{reward}"})
    overrides = ["task=refresh", "data.train_examples=4", "data.validation_examples=2", "reward=mine.py:reward"]

    def targets(name, value):
        write({"signs.py": f"SIGN = {value}", "sign.txt": value})
        monkeypatch.setenv("SIGN", value)
        new_process()
        session = open_session(tmp_path / name, *overrides, "cache_dir=cache")
        with own_code.one_job():
            corpus = build_datamodule(session, "main").training_corpus(build_module(session, "main"))
        return {name: column.tolist() for name, column in corpus.columns.items()}

    assert targets("first", "1") == targets("again", "1") != targets("reversed", "-1")
    assert len(list((tmp_path / "cache" / "targets").glob("[!.]*"))) == 2


def test_seeds_that_change_nothing_are_one_observation(tmp_path):
    for name, seed in {"A": 1, "B": 2}.items():
        train(tmp_path / name, *BABI, f"seed={seed}")
    overrides = ["task=babi", *TINY, "init_from=A,B", "stages.main.epochs=0", "seed=0,1,2,3,4,5"]
    assert main(["-m", *overrides, "hydra.sweep.dir=sweep"]) == 0
    table, rows = report_on(tmp_path / "sweep")
    assert rows[0]["score"] != rows[-1]["score"]
    assert rows[-1]["verdict"] == "no verdict: the 6 seeds change nothing, so they are one observation"
    assert "leaves 1 of 6" in table


def test_a_fixed_start_can_still_be_compared_with_seeds_that_train(tmp_path):
    train(tmp_path / "start", *BABI)
    overrides = [*BABI[:-1], "init_from=start", "stages.main.steps=0,2", "seed=0,1,2"]
    assert main(["-m", *overrides, "hydra.sweep.dir=sweep"]) == 0
    assert "one observation" not in (verdict := report_on(tmp_path / "sweep")[1][-1]["verdict"])
    assert "3" in verdict
