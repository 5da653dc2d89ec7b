import gzip
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from fake_runs import PENDING, write_sweep
from wandb_workspaces.workspaces.internal import WorkspaceViewspec

from rlnlp.analysis.dashboard import save_dashboard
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


class StandIn(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body)
        self.server.requests.append(request)
        reply = {"data": {"viewer": {"id": "1", "entity": "someone", "username": "someone"}}}
        if "upsertView" in request["query"]:
            view = {"id": "1", "name": request["variables"]["name"]}
            known = request["variables"]["projectName"] == "rlnlp"
            reply = {"data": {"upsertView": {"view": view}}} if known else {"errors": [{"message": "no such project"}]}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.requests = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def save(sweep, server, **variables):
    """In a process of its own, with an empty home and a terminal for input, where a prompt would wait."""
    environment = {"HOME": str(sweep), "WANDB_BASE_URL": server.url, "WANDB_ERROR_REPORTING": "false", **variables}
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
    assert {key.name for key in spec.run_sets[0].grouping} == {"model.name.value", "stages.main.baseline.name.value"}
    sent = json.loads(saved["spec"])["section"]
    (condition,) = sent["runSets"][0]["filters"]["filters"]
    assert (condition["key"], condition["value"]) == ({"section": "run", "name": "group"}, ["it's lr=1 <2"])
    sections = {section["name"]: section["panels"] for section in sent["panelBankConfig"]["sections"]}
    assert list(sections) == ["Quality", "Reward", "Gradient health", "Speed", "Samples"]
    assert [panel["config"]["metrics"] for panel in sections["Quality"]] == [["test/accuracy"], ["val/accuracy"]]
    assert {panel["config"]["xAxis"] for panel in sections["Reward"]} == {"step"}
    assert ["gradient/noise/none"] in [panel["config"]["metrics"] for panel in sections["Gradient health"]]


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
