"""Each part of the method gets the rate, the clip and the dropout that a fair comparison needs."""

import shutil
from pathlib import Path

import pytest
import torch
from interrupting import BABI
from running import TINY_DCN, final_weights, metrics_over, module_for, open_session

from rlnlp.cli import main
from rlnlp.core import TablePolicy
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import RewardSettings
from rlnlp.tasks.babi.task import Babi
from rlnlp.training.step.stalling import StallWatch

HERE = Path(__file__).parent
DROPOUT = "model.dropout=0.5"


def ready_module(folder, *overrides):
    return module_for(open_session(folder, *overrides, "trainer.accelerator=cpu"))


def reward_by_example(monkeypatch, level, spread=1.0):
    """A reward that ignores the action."""

    def reward(batch, rows):
        return (level + spread * (batch["answer"][:, None] % 3 - 1)).expand(rows.shape[:2])

    monkeypatch.setitem(Babi.rewards, "accuracy", reward)


@pytest.mark.parametrize(("level", "rate"), [(-5.4, 1e-9), (-5.4, 0.05), (300, 1e-5)])
def test_the_critic_tracks_the_reward_within_a_few_steps_at_any_policy_rate(tmp_path, monkeypatch, level, rate):
    reward_by_example(monkeypatch, level, spread=0.1)
    metrics = metrics_over(ready_module(tmp_path, *BABI, "baseline=learned", f"stages.main.learning_rate={rate}"), 12)
    assert (metrics["baseline"] - metrics["reward"])[3:].abs().max() < 0.3


@pytest.mark.parametrize("rate", [1e-6, 0.05])
def test_the_critic_has_a_rate_of_its_own(tmp_path, rate):
    own = ["baseline=learned", "objective=uncertainty", f"stages.main.learning_rate={rate}", "stages.main.warmup=0"]
    module = ready_module(tmp_path, *BABI, *own, "trainer.weight_decay=0")
    before = [group.detach().clone() for group in module.weights.groups]
    metrics_over(module, 1)
    # Adam's first step is as long as its rate.
    moved = [(group - start).abs().max().item() for group, start in zip(module.weights.groups, before, strict=True)]
    assert moved == pytest.approx([rate, rate, 0.001], rel=0.25)


def test_the_critics_error_does_not_count_towards_the_networks_clip(tmp_path, monkeypatch):
    reward_by_example(monkeypatch, 100)
    own = ["baseline=learned", "objective=mixed", "objective.rl_weight=0"]
    with_critic, control = (
        ready_module(tmp_path / str(n), *BABI, *method) for n, method in enumerate([own, ["objective=supervised"]])
    )
    norms = [metrics_over(module, 3)["gradient_norm"] for module in (with_critic, control)]
    torch.testing.assert_close(*norms)
    torch.testing.assert_close(with_critic.network.state_dict(), control.network.state_dict())


def test_a_run_of_format_1_goes_on_as_the_release_that_began_it_would(tmp_path, monkeypatch):
    """That release wrote both checkpoints, with these settings: one when it was stopped, and one after resuming."""
    run = RunFolder(Path(shutil.copytree(HERE.parent / "stored_runs/format-1/babi", tmp_path / "run")))
    config = run.config()
    config["stages"]["main"] |= {
        "objective": {"name": "uncertainty", "kl": 0.1},
        "estimator": {"name": "clipped", "samples": 2, "updates": 2, "clip": 0.2},
        "baseline": {"name": "learned"},
        "reward": {"weights": {"accuracy": 1.0}},
        "steps": 6,
    }
    config["model"]["dropout"] = 0.3
    config["trainer"] |= {"gradient_clip": 0.1, "accelerator": "cpu"}
    config["runtime"]["cache_dir"] = str(tmp_path / "cache")
    run.write_config(config)
    run.update_result(status="running")
    shutil.copy(HERE / "format_1/step_3.pt", run.checkpoint("last"))
    monkeypatch.chdir(run.path)
    assert main(["resume", "."]) == 0
    for part, wanted in torch.load(HERE / "format_1/step_6.pt").items():
        torch.testing.assert_close(final_weights(run, part), wanted, atol=1e-4, rtol=0)


def test_under_clipping_the_moving_average_sees_each_batch_once(tmp_path, monkeypatch):
    reward_by_example(monkeypatch, 2)
    module = ready_module(tmp_path, *BABI, "estimator=clipped", "baseline=moving_average", "baseline.decay=0.5")
    metrics = metrics_over(module, 3)
    first, second, _ = metrics["reward"].tolist()
    assert first != second
    assert metrics["baseline"].tolist() == pytest.approx([0, first, (0.5 * first + second) / 1.5])


def first_gradient(module, seed=0):
    batch, gradient = module.loader.epoch(0)[0], module.gradient
    gradient.begin(batch, 0.0)
    torch.manual_seed(seed)
    gradient.compute(batch)
    return module.weights.gradient, dict(zip(gradient.metric_names, gradient.totals[2:], strict=True))


def test_under_clipping_the_supervised_term_has_the_controls_dropout(tmp_path):
    methods = [["estimator=clipped", "objective=mixed", "objective.rl_weight=0"], ["objective=supervised"]]
    clipped, control = (ready_module(tmp_path / str(n), *BABI, DROPOUT, *own) for n, own in enumerate(methods))
    torch.testing.assert_close(first_gradient(clipped)[0], first_gradient(control)[0])


def test_under_clipping_the_ratio_starts_at_one_despite_dropout(tmp_path):
    own = ["estimator=clipped", "estimator.clip=1e-5", "objective=mixed", "baseline=learned"]
    assert first_gradient(ready_module(tmp_path, *BABI, DROPOUT, *own))[1]["clipped"] == 0


@pytest.mark.parametrize("task", [BABI, [*BABI, "estimator=clipped", "estimator.updates=1"], TINY_DCN])
def test_kl_is_zero_until_the_first_update_despite_dropout(tmp_path, task):
    own = ["objective=mixed", "objective.kl=0.1", "stages.main.warmup=0", "stages.main.learning_rate=0.05"]
    before, after = metrics_over(ready_module(tmp_path, *task, DROPOUT, *own), 2)["loss/kl"]
    assert before == pytest.approx(0, abs=1e-7)
    assert after > 1e-4


def test_kl_adds_the_gradient_of_the_policy_without_dropout_and_changes_no_other_term(tmp_path):
    method = [*BABI, DROPOUT, "estimator=exact", "objective=mixed"]
    plain, held = (ready_module(tmp_path / str(kl), *method, f"objective.kl={kl}") for kl in (0, 0.5))
    for module in (plain, held):
        module.weights.values.mul_(3)
    added = first_gradient(held)[0] - first_gradient(plain)[0]

    batch = held.loader.epoch(0)[0].tensors()
    policies: list[TablePolicy] = [
        held.act(network, batch).policy for network in (held.network.eval(), held.reference_model)
    ]
    divergence = torch.distributions.kl_divergence(
        *(torch.distributions.Categorical(logits=p.logits) for p in policies)
    )
    held.weights.backward(0.5 * divergence.sum())
    assert added.norm() > 0.1
    torch.testing.assert_close(added, held.weights.gradient)


@pytest.mark.parametrize(("dropout", "passes"), [(0, 2), (0.5, 3)])
def test_only_a_network_with_dropout_pays_for_a_pass_without_it(tmp_path, dropout, passes):
    module, calls = ready_module(tmp_path, *BABI, f"model.dropout={dropout}", "objective.kl=0.1"), []
    act = module.act
    module.act = lambda *arguments: calls.append(None) or act(*arguments)
    metrics_over(module, 1)
    assert len(calls) == passes  # one is the reference's


@pytest.mark.parametrize(
    ("level", "spread", "method", "finding"),
    [
        (2, 1, "baseline=leave_one_out", "advantages are zero"),
        (-500, 100, "baseline=self_critical", "advantages are zero"),
        (2, 1, "baseline=moving_average estimator.samples=2", "actions earn the same reward"),
        (2, 1, "estimator=exact", "actions earn the same reward"),
    ],
)
def test_a_reward_that_ignores_the_action_is_pointed_out_on_any_scale(
    tmp_path, monkeypatch, capsys, level, spread, method, finding
):
    reward_by_example(monkeypatch, level, spread)
    assert main([*BABI, *method.split(), f"hydra.run.dir={tmp_path}"]) == 0
    assert capsys.readouterr().err.count(f"Note: almost every example's {finding}") == 1


@pytest.mark.parametrize(
    ("reward", "earned", "entropy", "noted"),
    [
        ({"weights": {"f1": 1}}, 0.99, 2, False),
        ({"weights": {"f1": 100}}, 99, 0, False),
        ({"weights": {"f1": 0.01}}, 0.002, 0, True),
        ({"weights": {}, "function": "f"}, 1, 0, False),
        ({"weights": {}, "function": "f"}, 1, 2, True),
        ({"weights": {}, "function": "f"}, 2, 0, True),
    ],
)
def test_zero_advantages_are_no_concern_once_the_task_is_solved(reward, earned, entropy, noted):
    row = {"train/zero_advantage": 1, "train/reward": earned, "train/entropy": entropy}
    # A stage that ends before it has logged five rows is judged by those that it has.
    assert bool(StallWatch(RewardSettings(**reward)).note(row, step=25, finished=True)) == noted
