import json
import os
import subprocess
import sys

import pytest
from fake_runs import PENDING, write_sweep
from wandb_server import wandb_server
from wandb_workspaces.workspaces.internal import WorkspaceViewspec

from rlnlp.analysis.dashboard import build_workspace, save_dashboard
from rlnlp.analysis.records import load_runs
from rlnlp.errors import UserError

TRACKED = {"id": "a", "group": "it's lr=1 <2", "project": "rlnlp", "entity": None}
SCRIPT = """
import pathlib, sys
from rlnlp.analysis.dashboard import UserError, save_dashboard
try:
    print(save_dashboard(pathlib.Path(sys.argv[1])))
except UserError as error:
    print(error)
"""


@pytest.fixture
def server():
    with wandb_server() as server:
        yield server


def save(sweep, server, **variables):
    """In a process of its own, with an empty home and a terminal for input, where a prompt would wait."""
    environment = {"HOME": str(sweep), "WANDB_BASE_URL": server.url, "WANDB_ERROR_REPORTING": "false", **variables}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    keyboard, terminal = os.openpty()
    try:
        streams = {"stdin": terminal, "stderr": terminal, "text": True}
        command = [sys.executable, "-c", SCRIPT, str(sweep)]
        return subprocess.check_output(command, env=environment, cwd=sweep, timeout=60, **streams)
    finally:
        os.close(keyboard)
        os.close(terminal)


def test_the_real_client_saves_a_grouped_workspace(tmp_path, server):
    outcomes = {f"baseline={name} model={model}": [80.0, PENDING] for name in "ab" for model in ("rnn", "lstm")}
    url = save(write_sweep(tmp_path, outcomes, wandb=TRACKED, diagnostics=True), server, WANDB_API_KEY="0" * 40)
    assert url.startswith(f"{server.url}/someone/rlnlp?nw=")
    (saved,) = [request["variables"] for request in server.requests if "upsertView" in request["query"]]
    spec = WorkspaceViewspec.model_validate_json(saved["spec"]).section
    assert {key.name for key in spec.run_sets[0].grouping} == {"model.value.name", "stages.value.main.baseline.name"}
    sent = json.loads(saved["spec"])["section"]
    (condition,) = sent["runSets"][0]["filters"]["filters"]
    assert (condition["key"], condition["value"]) == ({"section": "run", "name": "group"}, ["it's lr=1 <2"])
    sections = {section["name"]: section["panels"] for section in sent["panelBankConfig"]["sections"]}
    assert sections.pop("Hidden Panels") == []  # the client adds it
    assert list(sections) == ["Quality", "Reward", "Gradient health", "Speed", "Samples"]
    assert [panel["config"]["metrics"] for panel in sections["Quality"]] == [["test/accuracy"], ["val/accuracy"]]
    assert {panel["config"]["xAxis"] for panel in sections["Reward"]} == {"step"}
    assert ["gradient/noise/none"] in [panel["config"]["metrics"] for panel in sections["Gradient health"]]


def test_a_stored_sweep_is_grouped_by_the_flat_keys_that_it_logged(tmp_path):
    runs = load_runs([write_sweep(tmp_path, {"model=rnn": [1.0], "model=lstm": [1.0]}, wandb=TRACKED)])
    for run in runs:
        run.result["format"] = 1
    (key,) = build_workspace(runs, "someone", "rlnlp", ["group"]).runset_settings.groupby
    assert key.name == "model.name.value"


def test_without_credentials_it_says_how_to_log_in_and_sends_nothing(tmp_path, server):
    assert "wandb login" in save(write_sweep(tmp_path, {"baseline=none": [1.0]}, wandb=TRACKED), server)
    assert not server.requests


def test_a_refusal_is_passed_on(tmp_path, server):
    sweep = write_sweep(tmp_path, {"baseline=none": [1.0]}, wandb=TRACKED | {"project": "other", "entity": "team"})
    message = save(sweep, server, WANDB_API_KEY="0" * 40)
    assert "no such project" in message and "wandb sync" in message


def test_a_sweep_that_was_not_logged_is_refused(tmp_path):
    with pytest.raises(UserError, match="logger=wandb"):
        save_dashboard(write_sweep(tmp_path, {"baseline=none": [1.0]}))
