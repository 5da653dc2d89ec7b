import json
import signal

import torch
from forking import fork_workers, forked
from interrupting import BABI, TWO_STAGES, assert_same_result, tripwire
from pytorch_lightning.plugins.environments import LightningEnvironment
from running import final_weights, train

from rlnlp.cli import main
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.sweep import SweepFolder
from rlnlp.training.checkpoints import load_checkpoint

# Neither the last training batch nor the validation batches split evenly in two.
UNEVEN = ["data.train_examples=87", "data.validation_examples=37"]


def test_two_nodes_train_what_one_process_would_in_one_folder(tmp_path, monkeypatch):
    overrides = [*TWO_STAGES, *UNEVEN, "model.dropout=0", "trainer.num_nodes=2"]
    for name, value in {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": LightningEnvironment().main_port}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("NODE_RANK", "0")
    with forked(*overrides, f"hydra.run.dir={tmp_path}/second", NODE_RANK="1") as wait:
        fork_workers(monkeypatch)  # only the first node's: the second starts its worker as users' runs do
        run = train(tmp_path / "first", *overrides)
        second = wait(60)
    assert second.returncode == 0, second.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["first"]
    alone = train(tmp_path / "alone", *overrides[:-1])
    torch.testing.assert_close(final_weights(run), final_weights(alone), rtol=0, atol=1e-4)
    for found, expected in zip(run.metric_rows(), alone.metric_rows(), strict=True):
        assert found.get("val/accuracy") == expected.get("val/accuracy")
    predictions = (run.path / "predictions.validation.jsonl").read_text().splitlines()
    assert len({json.loads(line)["id"] for line in predictions}) == len(predictions) == 37


def test_a_distributed_job_in_a_sweep_stops_and_resumes(tmp_path, monkeypatch):
    fork_workers(monkeypatch)
    reward = tripwire(tmp_path, signal.SIGTERM, call=4)  # only the second process hears it
    overrides = [*BABI, *UNEVEN, "model.dropout=0.2", "baseline=moving_average", reward, "trainer.devices=2"]
    assert main(["-m", *overrides, "log_every=1", f"hydra.sweep.dir={tmp_path}/sweep"]) == 143
    (job,) = SweepFolder(tmp_path / "sweep").jobs()
    assert load_checkpoint(job.folder.checkpoint("last"))["position"]["step"] == 3
    assert main(["resume", str(tmp_path / "sweep")]) == 0
    # The second process took up the leader's baseline, so had theirs differed, so would this result.
    assert_same_result(job.folder, train(tmp_path / "whole", *overrides))


def test_nodes_that_cannot_meet_are_refused(tmp_path, capsys, monkeypatch):
    for name in ("SLURM_JOB_ID", "MASTER_ADDR"):
        monkeypatch.delenv(name, raising=False)
    assert main([*BABI, "trainer.num_nodes=2", f"hydra.run.dir={tmp_path}/run"]) == 1
    assert "MASTER_ADDR" in RunFolder(tmp_path / "run").result()["error"]
    assert main(["-m", *BABI, "trainer.num_nodes=2", f"hydra.sweep.dir={tmp_path}/sweep"]) == 1
    assert "submitit_slurm" in capsys.readouterr().err
