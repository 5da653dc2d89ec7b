import json
import os
import signal
import struct
from unittest.mock import patch

import pytest
import wandb
from click.testing import CliRunner
from interrupting import BABI, TWO_STAGES, assert_same_result, signalled
from running import train
from wandb.cli.cli import cli
from wandb.proto.wandb_internal_pb2 import Record
from wandb_server import wandb_server

from rlnlp.analysis import account
from rlnlp.cli import main
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.sweep import SweepFolder

BLOCK, HEADER = 32768, 7


@pytest.fixture(scope="module", autouse=True)
def _no_account(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("WANDB_", "XDG_", "NETRC"))}
    with patch.dict(os.environ, kept | {"HOME": str(home), "WANDB_ERROR_REPORTING": "false"}, clear=True):
        yield
        wandb.teardown()


@pytest.fixture
def server(monkeypatch, tmp_path_factory):
    monkeypatch.chdir(tmp_path_factory.mktemp("work"))  # where `wandb sync` leaves logs of its own
    with wandb_server() as server:
        wandb.teardown()  # the client reads its environment once
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        yield server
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


def test_each_job_of_a_sweep_is_a_run_that_mirrors_its_folder(tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("WANDB_TAGS", "mine")
    choices = ["logger=wandb", "baseline=none,learned", f"hydra.sweep.dir={tmp_path}/study"]
    assert main(["-m", *TWO_STAGES, *choices]) == 0
    printed = capfd.readouterr().err
    runs = [job.folder for job in SweepFolder(tmp_path / "study").jobs()]
    assert len({run.result()["wandb"]["id"] for run in runs}) == 2 and "wandb:" not in printed
    for run in runs:
        start = records(run, "run")[0]
        assert run.result()["wandb"] == {"id": start.run_id, "group": "study", "project": "rlnlp", "entity": None}
        assert start.run_group == "study" and values(start.config.update).items() >= run.config().items()
        assert not any("." in item.key for item in start.config.update)
        baseline = f"baseline={run.plan().stages['main'].baseline.name}"
        assert start.display_name == f"{baseline} seed=0"
        assert set(start.tags) == {
            *["task=babi", "model=lstm", "data=demo", "objective=rl", "estimator=sampled", "mine"],
            baseline,
        }
        assert logged_rows(run) == run.metric_rows()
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
    assert logged_rows(run) == run.metric_rows()
    assert_same_result(run, train(tmp_path / "unlogged", *BABI))


def test_a_failed_job_shows_as_failed(tmp_path):
    assert main([*BABI, "logger=wandb", "reward.function=absent.py:f", f"hydra.run.dir={tmp_path}"]) == 1
    assert records(RunFolder(tmp_path), "exit")[0].exit_code == 1


@pytest.mark.parametrize(("offline", "modes"), [("false", ["online", "offline"]), ("true", ["offline"])])
def test_a_tracker_that_cannot_start_does_not_fail_the_run(tmp_path, offline, modes, capsys):
    refusal = wandb.errors.CommError("no route")
    with patch.object(wandb, "login", return_value=True), patch.object(wandb, "init", side_effect=refusal) as init:
        assert main([*BABI, "logger=wandb", f"wandb.offline={offline}", f"hydra.run.dir={tmp_path}"]) == 0
    assert [call.kwargs["mode"] for call in init.call_args_list] == modes
    assert "this run is not logged. CommError: no route" in capsys.readouterr().err


def test_an_unwritable_data_folder_costs_only_the_samples(tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path / "file" / "data"))
    run = train(tmp_path / "run", *BABI, "logger=wandb")
    assert run.result()["status"] == "finished" and "W&B could not log the samples" in capsys.readouterr().err
    assert logged_rows(run) == run.metric_rows() and records(run, "exit")[0].exit_code == 0
    assert "val/accuracy" in values(item for record in records(run, "summary") for item in record.update)


def test_errors_while_logging_are_noted_and_the_run_finishes(tmp_path, monkeypatch, capsys):
    def failing(method):
        def call(*arguments, **options):
            method(*arguments, **options)
            raise ConnectionResetError("the service is gone")

        return call

    for name in ("log", "finish"):
        monkeypatch.setattr(wandb.Run, name, failing(getattr(wandb.Run, name)))
    assert train(tmp_path, *BABI, "logger=wandb").result()["status"] == "finished"
    assert capsys.readouterr().err.count("the service is gone") == 3  # the series, the samples and the end


@pytest.mark.parametrize("attempts", ["offline sync offline", "offline online", "online offline"])
def test_the_server_gets_each_row_once_and_the_last_status(tmp_path, server, monkeypatch, attempts):
    def sync():
        assert CliRunner().invoke(cli, ["sync", str(tmp_path / "wandb")]).exit_code == 0

    def attempt(mode, *arguments):
        monkeypatch.setattr(account, "has_credentials", lambda: mode == "online")
        return main(arguments)

    first, *between, second = attempts.split()
    with signalled(signal.SIGINT, "main", 4):
        assert attempt(first, *BABI, "logger=wandb", f"hydra.run.dir={tmp_path}") == 130
    if between:
        sync()
        assert server.exit_codes == [255]
    assert attempt(second, "resume", str(tmp_path)) == 0
    sync()
    steps = [row["step"] for row in RunFolder(tmp_path).metric_rows()]
    assert [row["_step"] for row in server.rows] == [*steps, steps[-1] + 1]  # the samples come last
    assert server.exit_codes[-1] == 0
