"""What every task gets from the shared training code."""

import math
import textwrap

import pytest
import torch
from running import TINY_DCN, final_weights, train

from rlnlp.cli import main
from rlnlp.runs.folder import RunFolder
from rlnlp.tasks.span_qa.task import SpanQA
from rlnlp.training.checkpoints import load_checkpoint
from rlnlp.training.module import PolicyGradientModule

SHORT = [*TINY_DCN, "stages.main.steps=6"]


def failure(folder, capsys, *overrides):
    assert main([*overrides, f"hydra.run.dir={folder}"]) == 1
    assert RunFolder(folder).result()["status"] == "failed"
    return capsys.readouterr().err.partition("Error: ")[2]


def reward_file(folder, body):
    header = "from rlnlp.metrics import squad_f1\ndef reward(predictions, references, examples):\n"
    (folder / "mine.py").write_text(header + textwrap.indent(body, "    "))
    return f"reward.function={folder}/mine.py:reward"


def test_the_logged_series_add_up(tmp_path):
    (row,) = train(tmp_path, *SHORT, "baseline=learned", "objective.kl=0.1").metric_rows()
    names = ["reward", "baseline", "advantage", "zero_advantage", "entropy", "gradient_norm", "examples_per_second"]
    names += ["loss/supervised", "loss/rl", "loss/critic", "loss/kl", "weight/supervised", "weight/rl"]
    assert all(math.isfinite(row[f"train/{name}"]) for name in names)
    assert row["train/advantage"] == pytest.approx(row["train/reward"] - row["train/baseline"], abs=1e-6)
    assert row["train/loss/rl"] == pytest.approx(1 - row["train/reward"], abs=1e-6)


def test_a_seed_decides_a_run(tmp_path):
    runs = [final_weights(train(tmp_path / str(n), *SHORT, f"seed={seed}")) for n, seed in enumerate([0, 0, 1])]
    torch.testing.assert_close(runs[0], runs[1], atol=0, rtol=0)
    assert not any(torch.equal(runs[0][name], runs[2][name]) for name in runs[0])


def test_accumulating_parts_of_a_batch_gives_the_whole_batchs_gradient(tmp_path):
    # 96 examples in batches of 20, in three parts of 7: both the parts and the last batch have filler rows.
    fixed = [*SHORT, "estimator=exact", "model.word_dropout=0", "trainer.batch_size=20", "log_every=1"]
    whole, parts = (train(tmp_path / str(n), *fixed, f"trainer.accumulate={n}").metric_rows() for n in (1, 3))
    for name in ("train/gradient_norm", "train/loss/supervised", "train/reward"):
        assert [row[name] for row in parts] == pytest.approx([row[name] for row in whole], rel=1e-3)


def test_the_evaluated_weights_are_the_running_average(tmp_path):
    fixed = [*TINY_DCN, "stages.main.schedule=constant", "stages.main.warmup=0", "trainer.average_decay=0.15"]
    one, two = (train(tmp_path / str(n), *fixed, f"stages.main.steps={n}") for n in (1, 2))
    wanted = {k: 0.15 * average + 0.85 * final_weights(two)[k] for k, average in final_weights(one, "average").items()}
    torch.testing.assert_close(load_checkpoint(two.checkpoint("best"))["weights"], wanted)


def test_the_warm_start_does_not_linger_in_the_reported_weights(tmp_path):
    warm = [*TINY_DCN, "stages.warm_start.steps=60", "trainer.validate_every=20", "stages.main.warmup=0"]
    run = train(tmp_path, *warm, "stages.main.steps=1", "stages.main.learning_rate=1e-12")
    torch.testing.assert_close(load_checkpoint(run.checkpoint("best"))["weights"], final_weights(run))


@pytest.mark.parametrize(("keep", "kept_step"), [("best", 12), ("last", 24)])
def test_early_stopping_and_the_kept_checkpoint(tmp_path, monkeypatch, keep, kept_step):
    # Each validation scores the reported split, which keeps rising, and then the one that selects.
    scores = iter([1, 10, 2, 30, 3, 20, 4, 25, 0])
    monkeypatch.setattr(SpanQA, "score", lambda *_: {"f1": next(scores)})
    run = train(tmp_path, *TINY_DCN, "stages.main.epochs=9", "trainer.patience=2", f"trainer.keep={keep}")
    assert [row["step"] for row in run.metric_rows() if "val/f1" in row] == [6, 12, 18, 24]
    assert load_checkpoint(run.checkpoint("best"))["step"] == kept_step


def test_init_from_brings_weights_and_architecture(tmp_path, capsys):
    first = train(tmp_path / "first", *SHORT)
    later = [
        "task=dcnplus",
        "data.train_examples=32",
        "data.validation_examples=8",
        f"init_from={first.path}",
        "seed=4",
    ]
    second = train(tmp_path / "second", *later, "stages.main.steps=1", "stages.main.learning_rate=1e-12")
    torch.testing.assert_close(final_weights(second), load_checkpoint(first.checkpoint("best"))["weights"])
    assert "do not fit this model" in failure(tmp_path / "third", capsys, *later, "model.hidden=9")


def test_a_python_reward_trains_exactly_as_the_same_reward_on_the_device(tmp_path):
    own = reward_file(tmp_path, "return [squad_f1(p, r) for p, r in zip(predictions, references)]")
    fixed = [*SHORT, "baseline=leave_one_out"]
    runs = [train(tmp_path / "host", *fixed, own), train(tmp_path / "device", *fixed)]
    assert runs[0].metric_rows()[0]["train/reward"] == pytest.approx(runs[1].metric_rows()[0]["train/reward"])
    assert runs[0].metric_rows()[0]["train/gradient_norm"] == pytest.approx(
        runs[1].metric_rows()[0]["train/gradient_norm"], rel=1e-4
    )


def test_rewards_combine_by_weight(tmp_path):
    step = [*TINY_DCN, "stages.main.steps=1"]
    alone = train(tmp_path / "alone", *step).metric_rows()[0]["train/reward"]
    own = [reward_file(tmp_path, "return [2] * len(examples)"), "reward.function_weight=0.25"]
    both = train(tmp_path / "both", *step, "reward=f1", "reward.weights.f1=3", *own).metric_rows()[0]["train/reward"]
    assert alone > 0
    assert both == pytest.approx(3 * alone + 0.5)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return [1 / (not e.id.endswith('-7')) for e in examples]", ["ZeroDivisionError", "mine.py, line 3", "-7'"]),
        ("return [float('nan') if e.id.endswith('-7') else 0 for e in examples]", ["returned nan", "-7'"]),
        ("return 0.5", ["must return a list"]),
        ("return [0.5]", ["1 values for 16"]),
        ("return (", ["Could not load", "SyntaxError"]),
    ],
)
def test_a_faulty_reward_is_named_with_its_example(tmp_path, capsys, body, message):
    error = failure(tmp_path / "run", capsys, *SHORT, reward_file(tmp_path, body))
    assert all(part in error for part in message), error


def test_a_non_finite_term_stops_the_run_and_is_named(tmp_path, capsys, monkeypatch):
    def fourth_reward_is_nan(batch, outcomes):
        calls.append(None)
        return torch.full(outcomes.shape[:2], math.nan if len(calls) == 4 else 0.5)

    calls = []
    monkeypatch.setitem(SpanQA.rewards, "f1", fourth_reward_is_nan)
    # The first call is the trial of the largest batch.
    assert "train/reward became nan at step 3" in failure(tmp_path, capsys, *SHORT, "baseline=none")
    assert RunFolder(tmp_path).result()["diverged"]
    assert list((tmp_path / "checkpoints").iterdir()) == []


def test_a_lack_of_memory_shows_before_the_first_update(tmp_path, capsys, monkeypatch):
    def act(module, network, batch):
        widths.append(batch["context_mask"].shape[1])
        assert widths[0] >= module.loader.corpus.axes["context"].lengths.max()
        raise torch.OutOfMemoryError

    widths = []
    monkeypatch.setattr(PolicyGradientModule, "act", act)
    assert "trainer.accumulate=2" in failure(tmp_path, capsys, *SHORT)


def test_cold_rl_and_vanishing_advantages_are_pointed_out(tmp_path, capsys):
    constant = reward_file(tmp_path, "return [0] * len(examples)")
    train(tmp_path / "run", *SHORT, "objective=rl", "log_every=1", constant)
    notes = capsys.readouterr().err
    assert "RL starts from random weights" in notes
    assert "advantages are zero" in notes
