import json
import os
import signal
import struct
import subprocess
import sys
from unittest.mock import patch

import pytest
import wandb
from interrupting import BABI, TWO_STAGES, assert_same_result, signalled
from running import train
from wandb.proto.wandb_internal_pb2 import Record

from rlnlp.cli import main
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.settings import flatten
from rlnlp.runs.sweep import SweepFolder

BLOCK, HEADER = 32768, 7


@pytest.fixture(scope="module", autouse=True)
def _no_account(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("WANDB_", "XDG_", "NETRC"))}
    with patch.dict(os.environ, kept | {"HOME": str(home), "WANDB_ERROR_REPORTING": "false"}, clear=True):
        yield
        wandb.teardown()


def records(run, kind):
    """From the run's one offline log, which is in LevelDB's log format."""
    (path,) = run.path.glob("wandb/offline-run-*/*.wandb")
    data, at, pieces, found = path.read_bytes(), HEADER, b"", []
    while at + HEADER <= len(data):
        if (left := BLOCK - at % BLOCK) < HEADER:
            at += left
            continue
        _, length, part = struct.unpack_from("<IHB", data, at)
        pieces += data[at + HEADER : (at := at + HEADER + length)]
        if part in (1, 4):  # a whole record, or the last piece of one
            found.append(Record.FromString(pieces))
            pieces = b""
    return [getattr(record, kind) for record in found if record.HasField(kind)]


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def logged_rows(run):
    rows = [values(record.item) for record in records(run, "history")]
    return [{name: value for name, value in row.items() if name[0] != "_"} for row in rows if "stage" in row]


def test_each_job_of_a_sweep_is_a_run_that_mirrors_its_folder(tmp_path, capfd):
    choices = ["logger=wandb", "baseline=none,learned", f"hydra.sweep.dir={tmp_path}/study"]
    assert main(["-m", *TWO_STAGES, *choices]) == 0
    printed = capfd.readouterr().err
    runs = [job.folder for job in SweepFolder(tmp_path / "study").jobs()]
    assert len({run.result()["wandb"]["id"] for run in runs}) == 2 and "wandb:" not in printed
    for run in runs:
        start = records(run, "run")[0]
        assert run.result()["wandb"] == {"id": start.run_id, "group": "study", "project": "rlnlp", "entity": None}
        assert start.run_group == "study" and values(start.config.update).items() >= flatten(run.config()).items()
        assert logged_rows(run) == run.series()
        assert [metric.step_metric for metric in records(run, "metric") if metric.glob_name == "*"] == ["step"]
        summary = values(item for record in records(run, "summary") for item in record.update)
        assert summary.items() >= run.result()["metrics"].items()
        (path,) = run.path.glob("wandb/offline-run-*/files/media/table/samples*.json")
        table = json.loads(path.read_text())
        assert [dict(zip(table["columns"], row, strict=True)) for row in table["data"]] == run.samples()
        assert records(run, "exit")[0].exit_code == 0
        assert f"wandb sync {path.parents[3]}\n" in printed


def test_a_resumed_job_continues_its_run_and_logging_changes_nothing(tmp_path):
    run = RunFolder(tmp_path / "run")
    with signalled(signal.SIGINT, "main", 4):
        assert main([*BABI, "logger=wandb", "wandb.group=mine", f"hydra.run.dir={run.path}"]) == 130
    first = records(run, "run")[0].run_id
    assert main(["resume", str(run.path)]) == 0
    assert (records(run, "run")[0].run_id, records(run, "run")[0].run_group) == (first, "mine")
    assert logged_rows(run) == run.series()
    assert_same_result(run, train(tmp_path / "unlogged", *BABI))


def test_a_failed_job_shows_as_failed(tmp_path):
    assert main([*BABI, "logger=wandb", "reward.function=absent.py:f", f"hydra.run.dir={tmp_path}"]) == 1
    assert records(RunFolder(tmp_path), "exit")[0].exit_code == 1


@pytest.mark.parametrize(("offline", "mode"), [("false", "online"), ("true", "offline")])
def test_credentials_put_a_run_online_unless_it_asks_otherwise(tmp_path, offline, mode, capsys):
    refusal = wandb.errors.CommError("no route")
    with patch.object(wandb, "login", return_value=True), patch.object(wandb, "init", side_effect=refusal) as init:
        assert main([*BABI, "logger=wandb", f"wandb.offline={offline}", f"hydra.run.dir={tmp_path}"]) == 1
    assert init.call_args.kwargs["mode"] == mode and "W&B could not start: no route" in capsys.readouterr().err


def test_the_client_is_not_imported_unasked(tmp_path):
    script = "import sys; from rlnlp.cli import main; assert main(sys.argv[1:]) == 0; assert 'wandb' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, *BABI, f"hydra.run.dir={tmp_path}"], check=True, capture_output=True)
