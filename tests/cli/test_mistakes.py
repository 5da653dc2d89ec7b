"""Slips of the hand, and machines that get in the way."""

import errno
import io
import json
import os
import re
import signal
import subprocess
import sys
import tomllib
from functools import partial
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from running import RUN_PY, TINY, train

from rlnlp import __version__
from rlnlp.cli import main
from rlnlp.config.composing import CONFIG_DIR, plans_for
from rlnlp.config.registry import TASKS, find_task
from rlnlp.errors import UserError
from rlnlp.jobs.records import provenance

RUN = Path(__file__).parents[1] / "stored_runs" / "format-1" / "babi"
TASK_OF = {data: task for task in TASKS for data in find_task(task).data}
LOCAL_COPIES = [
    f"task={TASK_OF[path.stem]} data={path.stem} data.{key}="
    for path in sorted(Path(CONFIG_DIR, "data").glob("*.yaml"))
    for key in re.findall(r"^(train|path): null", path.read_text(), re.MULTILINE)
]


@pytest.mark.parametrize(
    "typed",
    [
        *LOCAL_COPIES,
        "task=babi data=files data.train=a data.validation=",
        "task=dcnplus data=squad data.test=''",
        "task=dcnplus model.vectors=",
        "task=transformer_qa model.encoder=",
        "task=babi init_from=",
        "task=babi cache_dir=",
        "task=babi reward.function=",
    ],
)
def test_an_empty_path_is_refused(typed):
    with pytest.raises(UserError, match=f"^{typed.split()[-1].partition('=')[0]} is empty"):
        plans_for(typed.split())


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("task=babi hydra.run.dir=", "hydra.run.dir is empty"),
        ("-m task=babi hydra.sweep.dir=", "hydra.sweep.dir is empty"),
        ("seed=1", "Give task=NAME. Choose from: babi, dcnplus"),
        ("task=babi baseline=leave-one-out", "Did you mean baseline=leave_one_out?"),
        ("task=babi lr=0.1", "or stages.main.learning_rate?"),
        ("-m task=babi,dcnplus batch_size=8", "trainer.batch_size"),
        ("prepare task=babi model.hiden=8", "Did you mean model.hidden?"),
        ("task=babi basline=none", "Did you mean baseline?"),
        ("predcit", "Did you mean predict?"),
    ],
)
def test_a_slip_is_answered_with_what_was_meant(typed, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(typed.split()) == 1
    printed = capsys.readouterr().err
    assert message in printed and "\\t" not in printed
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments", [["resume", ""], ["report", str(RUN), "--output="], ["predict", str(RUN), ""]])
def test_an_empty_argument_is_not_the_current_folder(arguments, capsys):
    with pytest.raises(SystemExit):
        main(arguments)
    assert "the path is empty" in capsys.readouterr().err


def test_version_and_help_are_ours(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out.startswith(f"rlnlp {__version__} (")
    assert main([]) == 2
    assert "predict RUN FILE" in capsys.readouterr().out
    with pytest.raises(SystemExit):
        main(["evaluate", "--help"])
    assert "- for standard input" in " ".join(capsys.readouterr().out.split())


def test_an_installed_copy_names_its_commit_or_else_its_source(tmp_path, monkeypatch):
    monkeypatch.setattr(provenance, "__file__", str(tmp_path / "site" / "rlnlp" / "jobs" / "records" / "provenance.py"))
    record = tmp_path / "site" / f"rlnlp-{__version__}.dist-info"
    record.mkdir(parents=True)
    assert re.fullmatch(rf"{__version__}\+source\.[0-9a-f]{{12}}", provenance.commit())
    (record / "direct_url.json").write_text(json.dumps({"vcs_info": {"commit_id": "0123456789abcdef"}}))
    assert provenance.commit() == "0123456789ab"


@pytest.mark.parametrize("arguments", [["task=babi"], ["-m", "task=babi"], ["report", str(RUN), "--output=new"]])
def test_a_read_only_folder_is_one_message(arguments, tmp_path, monkeypatch, capsys):
    def refuse(path, *_, **__):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(path))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Path, "mkdir", refuse)  # permissions would not stop root
    assert main(arguments) == 1
    assert re.search("Error: .*Read-only file system", capsys.readouterr().err)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(
    "arguments", [["--help"], ["task=babi", "--cfg", "job"], ["predict", str(RUN), str(RUN / "examples.jsonl")]]
)
def test_a_full_disk_under_the_output_is_one_message(arguments, monkeypatch, capsys):
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        assert main(arguments) == 1
    assert "Could not write to standard output: No space left" in capsys.readouterr().err


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_under_the_progress_bar_does_not_stop_training(tmp_path, monkeypatch):
    with io.TextIOWrapper(io.FileIO("/dev/full", "w"), write_through=True) as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", full)
        run = train(tmp_path, "task=babi", *TINY, "model.hidden=8", "limit.steps=2")
    assert run.result()["status"] == "finished"


@pytest.mark.parametrize("flags", [[], ["-m"]], ids=["run", "sweep"])
def test_ctrl_c_stops_a_library_that_is_being_imported(flags, tmp_path):
    swallowing = "import signal\ntry:\n    signal.raise_signal(signal.SIGINT)\nexcept BaseException:\n    pass\n"
    (tmp_path / "torch.py").write_text(swallowing)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    command = [sys.executable, RUN_PY, *flags, "task=babi"]
    # A shell starts its background jobs, perhaps these tests, with Ctrl-C ignored.
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, preexec_fn=heeding)
    assert done.returncode == 128 + signal.SIGINT
    assert done.stderr.endswith("Stopped.\n") and "Traceback" not in done.stderr


def test_the_command_starts_without_unix_signals():
    script = "import signal; del signal.SIGUSR2; import rlnlp.cli; raise SystemExit(rlnlp.cli.main(['--version']))"
    subprocess.run([sys.executable, "-c", script], cwd=RUN_PY.parent / "src", check=True, capture_output=True)


def test_the_requirements_allow_the_tested_versions_and_none_that_is_known_to_crash():
    project = tomllib.loads((RUN_PY.parent / "pyproject.toml").read_text())["project"]
    lines = [*project["dependencies"], *(line for extra in project["optional-dependencies"].values() for line in extra)]
    allowed = {each.name: each.specifier for each in map(Requirement, lines)}
    tested = re.findall(r"^(\S+)==(\S+)", (RUN_PY.parent / "constraints.txt").read_text(), re.MULTILINE)
    assert all(version in allowed[name] for name, version in tested if name in allowed)
    assert "0.29.0" not in allowed["wandb"] and "1.2.0" not in allowed["hydra-optuna-sweeper"]
