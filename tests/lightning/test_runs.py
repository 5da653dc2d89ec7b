"""Callbacks, loggers, optimizers, schedulers and profilers in runs that the command line starts."""

import csv
import json
import signal
from pathlib import Path

import pytest
import torch
from forking import fork_workers
from interrupting import BABI, TWO_STAGES, assert_same_result, signalled
from pytorch_lightning.loggers import CSVLogger, WandbLogger
from running import train

import rlnlp
from rlnlp.cli import main
from rlnlp.runs.folder import RunFolder
from rlnlp.training.checkpoints import load_checkpoint

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_callback.py"
CALLBACKS = """
import json
import signal
from pathlib import Path

from pytorch_lightning import Callback


class Diary(Callback):
    def __init__(self):
        self.batches = 0

    def write(self, trainer, *entry):
        with Path(trainer.default_root_dir, "diary.jsonl").open("a") as file:
            print(json.dumps(entry), file=file)

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        self.batches += 1
        module.log("batches", float(self.batches))
        self.write(trainer, module.stage, trainer.global_step, trainer.current_epoch, batch_idx, self.batches)

    def on_validation_end(self, trainer, module):
        self.write(trainer, "validated", trainer.global_step, trainer.callback_metrics["val/accuracy"].item())

    def state_dict(self):
        return {"batches": self.batches}

    def load_state_dict(self, state):
        self.batches = state["batches"]


class Unstorable(Callback):
    def state_dict(self):
        return {"path": Path()}


class StopsAtThree(Callback):
    def on_train_batch_end(self, trainer, *_):
        trainer.should_stop = trainer.global_step == 3


class StopsAfterAnEpoch(Callback):
    def on_train_epoch_end(self, trainer, module):
        trainer.should_stop = True


class FreezesInMain(Callback):
    stage = "main"

    def setup(self, trainer, module, stage):
        if module.stage == self.stage:
            module.network.embedding.requires_grad_(False)


class FreezesInWarmStart(FreezesInMain):
    stage = "warm_start"


class SignalsAtTheEnd(Callback):
    def on_train_end(self, *_):
        signal.raise_signal(signal.SIGTERM)


class NamesItsLogger(Callback):
    def on_train_start(self, trainer, module):
        names = [kind.__name__ for kind in type(trainer.logger).__mro__]
        Path(trainer.default_root_dir, "logger.json").write_text(json.dumps(names))
"""


@pytest.fixture(scope="module")
def callback(tmp_path_factory):
    (path := tmp_path_factory.mktemp("code") / "some_callbacks.py").write_text(CALLBACKS)
    return lambda name: f"+callbacks.mine={path}:{name}"


def diary(run):
    return [json.loads(line) for line in (run.path / "diary.jsonl").read_text().splitlines()]


def stopped_and_resumed(folder, at, *overrides):
    with signalled(signal.SIGTERM, *at):
        assert main([*overrides, f"hydra.run.dir={folder}"]) == 143
    assert main(["resume", str(folder)]) == 0
    return RunFolder(folder)


def csv_values(run, name):
    rows = csv.DictReader((run.path / "csv" / "metrics.csv").read_text().splitlines())
    return {(int(row["step"]), float(row[name])) for row in rows if row[name]}


def values(run, name):
    return {(row["step"], row[name]) for row in run.metric_rows() if name in row}


def test_the_example_callbacks_metric_reaches_the_run_folder_and_changes_no_result(tmp_path):
    run = train(tmp_path / "watched", *BABI, f"+callbacks.unused={EXAMPLE}:UnusedWeights")
    assert all(0 < row["train/unused_weights"] < 1 for row in run.metric_rows())
    assert (run.code / EXAMPLE.name).exists()
    assert_same_result(run, train(tmp_path / "plain", *BABI))


@pytest.fixture(scope="module")
def whole(tmp_path_factory, callback):
    return train(tmp_path_factory.mktemp("whole"), *TWO_STAGES, callback("Diary"), "trainer.validate_every=0.5")


def test_a_callback_sees_the_steps_and_the_validations_of_every_stage(whole):
    entries = diary(whole)
    assert [entry for entry in entries if entry[0] != "validated"] == [
        [stage, earlier + step + 1, step // 6, step % 6, step + 1]
        for stage, earlier in (("warm_start", 0), ("main", 12))
        for step in range(12)
    ]
    assert {tuple(entry[1:]) for entry in entries if entry[0] == "validated"} == values(whole, "val/accuracy")


@pytest.mark.parametrize("step", [1, 2, 5, 6], ids=["mid-epoch", "validated", "end of epoch", "second epoch"])
def test_a_resumed_callback_sees_what_an_uninterrupted_one_does(tmp_path, callback, whole, step):
    run = stopped_and_resumed(tmp_path, ("main", step), *TWO_STAGES, callback("Diary"), "trainer.validate_every=0.5")
    assert diary(run) == diary(whole)
    assert_same_result(run, whole)
    assert values(run, "batches") == values(whole, "batches")


def test_a_state_that_a_checkpoint_cannot_hold_is_named_and_loses_no_weights(tmp_path, callback, capsys):
    with signalled(signal.SIGTERM, "main", 3):
        assert main([*BABI, callback("Unstorable"), f"hydra.run.dir={tmp_path}"]) == 143
    assert load_checkpoint(RunFolder(tmp_path).checkpoint("last"))["position"]["step"] == 4
    assert main(["resume", str(tmp_path)]) == 1
    assert capsys.readouterr().err.count("cannot hold the state of the callback Unstorable") == 2


def test_a_callback_can_end_a_stage_which_is_then_validated(tmp_path, callback):
    run = train(tmp_path, *BABI, callback("StopsAtThree"))
    assert [(row["step"], "val/accuracy" in row) for row in run.metric_rows()] == [(2, False), (3, True)]
    assert load_checkpoint(run.checkpoint("best"))["step"] == 3


def test_a_stage_that_ends_between_validations_reports_its_last_weights(tmp_path, callback):
    limits = ["trainer.limit_train_batches=0.5", "trainer.validate_every=2"]
    run = train(tmp_path, *BABI, *limits, callback("StopsAfterAnEpoch"))
    assert [row["step"] for row in run.metric_rows()] == [2, 3]
    assert load_checkpoint(run.checkpoint("best"))["step"] == 3


@pytest.mark.parametrize("name", ["FreezesInWarmStart", "FreezesInMain"])
def test_weights_that_a_callback_freezes_are_saved_and_train_in_other_stages(tmp_path, callback, name):
    overrides = [*TWO_STAGES, "limit.steps=3", callback(name)]
    run = train(tmp_path / "whole", *overrides)
    assert_same_result(stopped_and_resumed(tmp_path / "stopped", ("main", 0), *overrides), run)
    saved = load_checkpoint(run.checkpoint("best"))["weights"]
    assert rlnlp.load(run.path, "cpu").network.embedding.weight.equal(saved["embedding.weight"])


def test_a_signal_that_comes_as_a_stage_ends_stops_the_run(tmp_path, callback):
    assert main([*TWO_STAGES, "limit.steps=1", callback("SignalsAtTheEnd"), f"hydra.run.dir={tmp_path}"]) == 143
    assert load_checkpoint(RunFolder(tmp_path).checkpoint("last"))["position"]["stage"] == "warm_start"


@pytest.mark.parametrize("name", ["EMAWeightAveraging", "LearningRateFinder"])
def test_a_callback_that_cannot_work_in_a_run_is_refused(tmp_path, capsys, name):
    choice = f"+callbacks.mine._target_=pytorch_lightning.callbacks.{name}"
    assert main([*BABI, choice, f"hydra.run.dir={tmp_path}"]) == 1
    assert f"{name} works only with a Trainer of your own" in capsys.readouterr().err


def test_lightnings_own_callbacks_work(tmp_path):
    own = "pytorch_lightning.callbacks"
    stopping = [f"+callbacks.stop={{_target_:{own}.EarlyStopping,monitor:val/majority,patience:1}}"]
    others = [f"+callbacks.save._target_={own}.ModelCheckpoint", f"+callbacks.rate._target_={own}.LearningRateMonitor"]
    run = train(tmp_path, *BABI, "stages.main.epochs=9", *stopping, *others)
    assert run.metric_rows()[-1]["step"] == 12
    assert [path.name for path in tmp_path.glob("lightning/checkpoints/*")] == ["epoch=1-step=12.ckpt"]
    assert all(
        row[name] == row["train/learning_rate"] for row in run.metric_rows() for name in row if name.endswith("pg1")
    )
    assert any(name.endswith("pg1") for name in run.metric_rows()[0])


@pytest.mark.parametrize(
    "choices",
    [
        "optimizer=sgd optimizer.momentum=0.9 scheduler=one_cycle",
        "optimizer=muon scheduler=cosine baseline=learned",
        "optimizer=adafactor scheduler=plateau scheduler.patience=0 trainer.validate_every=0.3",
    ],
)
def test_any_optimizer_and_scheduler_resume_exactly(tmp_path, choices):
    run = stopped_and_resumed(tmp_path / "stopped", ("main", 7), *BABI, *choices.split())
    whole = train(tmp_path / "whole", *BABI, *choices.split())
    assert_same_result(run, whole)
    assert values(run, "train/learning_rate") >= values(whole, "train/learning_rate")
    assert len({rate for _, rate in values(whole, "train/learning_rate")}) > 1


@pytest.mark.parametrize("devices", [1, 2])
def test_the_csv_logger_has_each_row_of_a_resumed_run(tmp_path, monkeypatch, devices):
    fork_workers(monkeypatch)
    overrides = [*TWO_STAGES, "logger=csv", f"trainer.devices={devices}"]
    run = stopped_and_resumed(tmp_path, ("main", 2), *overrides) if devices == 1 else train(tmp_path, *overrides)
    for name in ("train/loss/supervised", "val/accuracy"):
        assert csv_values(run, name) == values(run, name)
    assert csv_values(run, "final/val/accuracy") == {(24, run.result()["metrics"]["val/accuracy"])}


def test_a_callbacks_metric_is_logged_at_the_runs_steps_in_every_stage(tmp_path, callback):
    run = stopped_and_resumed(tmp_path, ("main", 2), *TWO_STAGES, callback("Diary"), "logger=csv")
    # Lightning numbers these steps from 0. The rows from before the stop come from the run folder, which counts from 1.
    assert {(step, count) for step, count in csv_values(run, "batches") if step > 15} == {
        (12 + count - 1, count) for count in (6, 8, 10, 12)
    }


def test_a_job_that_shares_a_stage_logs_it_too(tmp_path):
    assert main(["-m", *TWO_STAGES, "logger=csv", "baseline=none,learned", f"hydra.sweep.dir={tmp_path}"]) == 0
    second = RunFolder(tmp_path / "1")
    assert csv_values(second, "val/accuracy") == values(second, "val/accuracy")
    assert len(values(second, "val/accuracy")) == 4


def test_tensorboard_has_each_row_of_a_resumed_run_once(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    run = stopped_and_resumed(tmp_path, ("main", 2), *TWO_STAGES, "logger=tensorboard")
    found = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("val/accuracy")
    steps, scores = zip(*sorted(values(run, "val/accuracy")), strict=True)
    assert [event.step for event in found] == list(steps)
    assert [event.value for event in found] == pytest.approx(scores)


@pytest.mark.parametrize(("choice", "kind"), [("csv", CSVLogger), ("wandb wandb.offline=true", WandbLogger)])
def test_a_callback_finds_the_chosen_logger_on_the_trainer(tmp_path, callback, choice, kind):
    train(tmp_path, *BABI, "limit.steps=1", callback("NamesItsLogger"), *f"logger={choice}".split())
    assert kind.__name__ in json.loads((tmp_path / "logger.json").read_text())


def test_a_deterministic_job_leaves_the_next_one_as_it_was(tmp_path):
    train(tmp_path, *BABI, "limit.steps=1", "trainer.deterministic=true")
    assert not torch.are_deterministic_algorithms_enabled()


def test_the_profiler_reports_every_step(tmp_path, caplog):
    train(tmp_path, *BABI, "trainer.profiler=simple")
    report = caplog.text
    calls = {cells[1].strip(): cells[3].strip() for line in report.splitlines() if len(cells := line.split("|")) > 4}
    assert calls["run_training_batch"] == calls["optimizer_step"] == "12"
