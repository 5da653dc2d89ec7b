"""`rlnlp.train`."""

import gc
import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import hydra
import numpy as np
import pytest
import torch
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from running import RUN_PY, TINY, train

import rlnlp
from rlnlp.model import Model
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.signals import STOPS, restoring_handlers

BABI = ["task=babi", *TINY, "model.hidden=8", "limit.steps=3", "trainer.accelerator=cpu"]
ROW = {"story": ["Ada went to the kitchen."], "question": "Where is Ada?"}
SIGNALS_ONCE = """
import os, signal

def reward(predictions, *_):
    if not os.path.exists("signalled"):
        os.mkdir("signalled")
        signal.raise_signal(signal.{name})
    return [1.0] * len(predictions)
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def process_state():
    return {
        "argv": list(sys.argv),
        "directory": Path.cwd(),
        "environment": dict(os.environ),
        "handlers": [signal.getsignal(number) for number in STOPS],
        "gc": (gc.isenabled(), gc.get_freeze_count()),
        "streams": (sys.stdout, sys.stderr),
        "torch": (torch.get_num_threads(), torch.is_grad_enabled(), torch.get_rng_state().tolist()),
        "flags": (torch.backends.cudnn.benchmark, torch.are_deterministic_algorithms_enabled()),
        "random": (random.getstate(), np.random.get_state()[1].tolist()),
        "hydra": (GlobalHydra.instance().hydra, HydraConfig.instance().cfg),
    }


def test_it_trains_what_the_command_trains_and_returns_what_load_does(tmp_path, capsys):
    model = rlnlp.train(*BABI, "baseline=leave_one_out")
    assert capsys.readouterr().out == ""
    assert isinstance(model, Model) and model.folder.path.parent == tmp_path / "outputs"
    assert model.predict([ROW]) == rlnlp.load(model.folder.path).predict([ROW])
    typed = train(tmp_path / "typed", *BABI, "baseline=leave_one_out")
    assert model.plan == typed.plan()
    torch.testing.assert_close(model.network.state_dict(), rlnlp.load(typed.path).network.state_dict(), rtol=0, atol=0)


def test_it_leaves_the_process_as_it_found_it():
    rlnlp.train(*BABI)  # libraries set variables of their own when they are first imported
    gc.unfreeze()  # conftest.py freezes objects, and their count falls whenever one of them is freed
    random.seed(1), np.random.seed(1), torch.manual_seed(1)
    with torch.no_grad():
        before = process_state()
        rlnlp.train(*BABI, "seed=1", "trainer.threads=2", "trainer.deterministic=true")
        assert process_state() == before


def test_a_script_keeps_its_garbage_collector_and_its_last_words():
    script = f"""
import atexit, gc, sys, threading, rlnlp
assert not {{"hydra", "omegaconf"}} & sys.modules.keys()
atexit.register(print, "last words", file=sys.stderr)
frozen = gc.get_freeze_count()
def defined_here(predictions, *_):  # as in a notebook, it has no file
    return [1.0] * len(predictions)
rlnlp.train(*{BABI!r}, "reward=__main__:defined_here")
assert gc.isenabled() and gc.get_freeze_count() == frozen
assert [thread.name for thread in threading.enumerate()] == ["MainThread"]
"""
    environment = os.environ | {"PYTHONPATH": str(RUN_PY.parent / "src")}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "last words" in done.stderr, done.stderr


def test_importing_the_package_imports_no_hydra_where_imports_are_eager():
    script = """
import sys
if hasattr(sys, "set_lazy_imports_filter"):
    sys.set_lazy_imports_filter(lambda *_: False)
import rlnlp
assert "rlnlp.api" in sys.modules and "hydra" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=RUN_PY.parent / "src", check=True)


def test_other_threads_may_call_it_even_at_once():
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda name: rlnlp.train(*BABI, "baseline=none", f"hydra.run.dir={name}"), "ab")
    torch.testing.assert_close(first.network.state_dict(), second.network.state_dict(), rtol=0, atol=0)


@dataclass
class Config:
    width: int = 3


def test_it_works_inside_another_hydra_application(tmp_path, monkeypatch):
    monkeypatch.setattr(ConfigStore.instance(), "repo", dict(ConfigStore.instance().repo))
    ConfigStore.instance().store("config", Config)
    own = ["hydra.run.dir=theirs", "hydra/job_logging=none", "hydra/hydra_logging=none"]
    monkeypatch.setattr(sys, "argv", ["application.py", "width=8", *own])
    seen = []

    @hydra.main(str(tmp_path), "config", version_base="1.2")
    def application(config):
        seen.append(rlnlp.train(*BABI, f"model.hidden={config.width}").plan.model["hidden"])
        again = hydra.compose("config", return_hydra_config=True)
        assert (again.width, again.hydra.runtime.version_base) == (3, "1.2")
        assert again.hydra.job.name == HydraConfig.get().job.name != "rlnlp"
        assert "rlnlp" not in [source.provider for source in again.hydra.runtime.config_sources]

    application()
    assert seen == [8]


def test_it_takes_a_config_directory_and_a_task_of_ones_own(monkeypatch):
    monkeypatch.setattr("rlnlp.config.registry._own_tasks", {})
    Path("mine/debug").mkdir(parents=True)
    Path("mine/debug/brief.yaml").write_text("# @package _global_\nlimit: {examples: 32, steps: 2}")
    model = rlnlp.train(f"task={RUN_PY.parent}/examples/ratings_task.py:RATINGS", "--config-dir", "mine", "debug=brief")
    assert model.plan.limit.steps == 2 and len(model.predict([{"text": "fine"}])) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["task=babi", "model.hiden=8"], "Did you mean model.hidden"),
        (["task=babi", "--fast"], "unrecognized arguments: --fast"),
        (["task=babi", "hydra.run.dir="], "hydra.run.dir is empty"),
        ([["task=babi"]], "takes strings"),
        ([], "Give task=NAME"),
        (["-m", "task=babi"], "ask for a sweep"),
        (["task=babi", "seed=range(3)"], "ask for a sweep"),
        (["experiment=estimators"], "ask for a sweep"),
        (["task=babi", "--cfg", "job"], "always trains"),
        (["task=babi", "hydra/launcher=joblib"], "only on the command line"),
        (["task=babi", "trainer.num_nodes=2"], "only on the command line"),
    ],
)
def test_a_mistake_raises_and_writes_nothing(arguments, message, tmp_path):
    with pytest.raises(rlnlp.UserError, match=message):
        rlnlp.train(*arguments)
    assert not list(tmp_path.iterdir())


def test_ctrl_c_saves_and_raises_and_the_same_call_continues():
    Path("stops.py").write_text(SIGNALS_ONCE.format(name="SIGINT"))
    arguments = [*BABI, "reward=stops.py:reward", "hydra.run.dir=run"]
    with restoring_handlers(), pytest.raises(KeyboardInterrupt):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rlnlp.train(*arguments)
    assert RunFolder(Path("run")).result()["status"] == "running"
    assert rlnlp.train(*arguments).folder.result()["status"] == "finished"
    with pytest.raises(rlnlp.UserError, match="already holds a finished run"):
        rlnlp.train(*arguments)


def test_ctrl_c_during_an_import_does_not_end_the_process():
    Path("slow_library.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    Path("imports.py").write_text("import slow_library")
    with restoring_handlers(), pytest.raises(KeyboardInterrupt):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rlnlp.train(*BABI, "reward=imports.py:reward")


def test_the_callers_own_handler_hears_a_signal():
    Path("stops.py").write_text(SIGNALS_ONCE.format(name="SIGTERM"))
    heard = []
    with restoring_handlers():
        signal.signal(signal.SIGTERM, lambda number, _: heard.append(number))
        model = rlnlp.train(*BABI, "reward=stops.py:reward")
    assert heard == [signal.SIGTERM] and model.folder.result()["status"] == "finished"
