"""Given the same samples, no gradient depends on how a batch is split over micro-batches or processes."""

import pytest
import torch
from forking import fork_workers
from running import final_weights, metrics_over, module_for, open_session, train

from rlnlp.tasks.dialogue.policy import Conversation
from rlnlp.tasks.dialogue.task import Dialogue

STEPS = 5
# The second batch has two examples, which fill neither three minibatches nor every micro-batch.
SIMULATION = f"""
task=dialogue data.train_examples=40 data.validation_examples=2 limit.examples=11 trainer.threads=1
model.hidden=8 model.dropout=0 model.max_reply_tokens={STEPS} model.first_turns=2 model.last_turns=2
model.beam=1 model.mmi_beam=1 model.openings=2 stages.mutual_information.steps=0
stages.simulation.batch_size=9 stages.simulation.steps=2 stages.simulation.warmup=0 stages.simulation.learning_rate=0.1
optimizer=sgd trainer.accelerator=cpu reward=novelty estimator.samples=3 objective.kl=0.01
""".split()


@pytest.fixture(autouse=True)
def _samples_follow_the_example(monkeypatch):
    """Their lengths and their rewards differ within an example, and on average between examples."""

    def generate(conversation, pick, count):
        opening, end = conversation._opening.last, conversation._model.end
        key = (opening.tokens * opening.mask).sum(1)[:, None, None, None]
        sample, turn, step = torch.meshgrid(*map(torch.arange, (count, conversation.turns, STEPS)), indexing="ij")
        tokens = end + 1 + (key * (sample + 1) + 3 * turn + step) % 7
        return tokens.where(step <= key % 3 + (key + sample + turn) % 2, end).flatten(2)

    monkeypatch.setattr(Conversation, "_generate", generate)
    monkeypatch.setattr(Dialogue, "reward", lambda task, name, network, batch, outcomes: outcomes.sum(3) % 5 / 4)


def gradients(folder, *overrides):
    """Of every update in the first epoch."""
    session = open_session(folder, *SIMULATION, *overrides)
    session.network.backward_trained.fill_(True)
    module, found = module_for(session, "simulation"), []
    assert sorted(batch.micro_batches[:, 1].sum() for batch in module.loader.epoch(0)) == [2, 9]
    update = module._update
    module._update = lambda observe: found.append(module.weights.gradient.clone()) or update(observe)
    metrics = metrics_over(module, 2)
    return torch.stack(found), metrics


@pytest.mark.parametrize(
    ("method", "updates"),
    [
        ("baseline=group_mean baseline.scale_by=batch", 2),
        ("baseline=opo estimator.divisor=tokens objective.entropy=0.1", 2),
        ("algorithm=grpo baseline.scale_by=batch", 2),
        ("algorithm=reinforce_pp estimator.divisor=7", 2),
        ("algorithm=ppo estimator.updates=2", 4),
        ("algorithm=dapo estimator.minibatches=3", 5),
        ("algorithm=gspo estimator.minibatches=2 estimator.updates=2 estimator.clip=0.2 estimator.clip_high=0.3", 8),
    ],
)
def test_accumulation_changes_no_gradient_and_no_metric(tmp_path, method, updates):
    whole, split = (gradients(tmp_path / str(n), *method.split(), f"trainer.accumulate={n}") for n in (1, 2))
    assert len(whole[0]) == updates
    assert whole[0].norm(dim=1).min() > 0.01
    torch.testing.assert_close(split, whole, atol=2e-5, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_two_processes_train_what_one_would(tmp_path, monkeypatch):
    if torch.cuda.is_available():
        pytest.skip("a process that has used CUDA cannot fork, and a new one would draw other samples")
    fork_workers(monkeypatch)
    method = [*SIMULATION, "algorithm=ppo", "estimator.updates=1", "estimator.minibatches=2", "limit.steps=2"]
    one = train(tmp_path / "one", *method)
    two = train(tmp_path / "two", *method, "trainer.devices=2", "trainer.accumulate=2")
    weights = final_weights(one)
    assert (weights["policy.word_bias"] - weights["supervised.word_bias"]).norm() > 0.01
    for part in ("weights", "method"):
        torch.testing.assert_close(final_weights(two, part), final_weights(one, part), atol=1e-5, rtol=0)
