"""The modules work with a plain Lightning Trainer: no command line, no plan and no run folder."""

import copy
import csv
import runpy
from functools import partial
from pathlib import Path

import pytest
import torch
from graph_double import recorded_parts, replaying_on_the_cpu
from pytorch_lightning import Callback, Trainer, seed_everything
from pytorch_lightning.callbacks import (
    EarlyStopping,
    EMAWeightAveraging,
    LambdaCallback,
    ModelCheckpoint,
    StochasticWeightAveraging,
)
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.tuner import Tuner
from torch import optim
from torch.nn import functional as F
from torch.optim import lr_scheduler

import rlnlp
from rlnlp.core import Baseline, Candidates, Clipped, Exact, Learned, LeaveOneOut, Method, Mixed, Sampled, Supervised
from rlnlp.tasks.babi import BabiDataModule, BabiModule
from rlnlp.tasks.dialogue import DialogueDataModule, DialogueModule
from rlnlp.tasks.span_qa import SpanQADataModule, SpanQAModule
from rlnlp.tasks.summarization import SummarizationDataModule, SummarizationModule

EXAMPLES = Path(__file__).parents[2] / "examples"
FEW = {"train_examples": 44, "validation_examples": 10, "test_examples": 10}  # four batches of 12, the last one short

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PL_GLOBAL_SEED", "0")  # so that a test's `seed_everything` is undone


@pytest.fixture(scope="module")
def prepared():
    return BabiDataModule(model="memory_network", data_settings=FEW).data


@pytest.fixture
def data(prepared):
    return BabiDataModule(prepared=prepared, batch_size=12)


def babi(data, method=None, **options):
    torch.manual_seed(0)
    return BabiModule(data.task, data.task.network(), method or Method(Supervised()), **options)


def fit(module, data, ckpt_path=None, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "num_sanity_val_steps": 0}
    defaults = {"max_epochs": 2, "accelerator": "cpu", "enable_checkpointing": False}
    trainer = Trainer(**quiet | defaults | options)
    trainer.fit(module, data, ckpt_path=ckpt_path)
    return trainer


def weights_of(module):
    return copy.deepcopy(module.network.state_dict())


def test_the_example_learns_with_lightnings_defaults():
    assert runpy.run_path(EXAMPLES / "notebook.py")["train"]() > 90
    assert list(Path("lightning_logs").rglob("*.ckpt"))


@pytest.mark.parametrize(
    ("data_class", "module_class", "model_settings", "method"),
    [
        (SpanQADataModule, SpanQAModule, {"hidden": 4}, Method(Mixed(), Exact())),
        (SummarizationDataModule, SummarizationModule, {"hidden": 4}, Method(estimator=Candidates())),
    ],
)
def test_the_trainer_scores_as_the_task_does(data_class, module_class, model_settings, method):
    data = data_class(model_settings=model_settings, data_settings=FEW, batch_size=12)
    module = module_class(data.task, data.task.network(), method, ema_decay=0.5)
    trainer = fit(module, data, max_epochs=1, num_sanity_val_steps=1)
    during_training = trainer.callback_metrics["val/score"].item()
    (validated,), (tested,) = (run(module, data, verbose=False) for run in (trainer.validate, trainer.test))
    assert validated[f"val/{data.task.headline}"] == during_training
    predictions = {row["id"]: row for batch in trainer.predict(module, data) for row in batch}
    examples = data.data.examples("test")
    wanted = data.task.score([predictions[example.id] for example in examples], examples)
    assert tested == pytest.approx({f"test/{name}": score for name, score in wanted.items()})


def test_dialogues_stages_share_one_network_and_need_their_order():
    settings = {"hidden": 8, "max_reply_tokens": 3, "openings": 2, "beam": 1, "last_turns": 2}
    data = DialogueDataModule(model_settings=settings, data_settings=FEW, batch_size=12)
    network = data.task.network()
    rl = partial(DialogueModule, data.task, network, Method(estimator=Sampled(2), baseline=LeaveOneOut()))
    with pytest.raises(rlnlp.UserError, match="backward model, which was never trained"):
        fit(rl(stage="simulation", reward="semantic_coherence"), data)
    for stage in ("forward", "backward"):
        fit(DialogueModule(data.task, network, Method(Supervised()), stage=stage), data, max_epochs=1)
    torch.testing.assert_close(
        network.policy.state_dict(), supervised := copy.deepcopy(network.supervised.state_dict())
    )
    assert "val/turns" in fit(rl(stage="simulation", reward="semantic_coherence"), data, max_epochs=1).callback_metrics
    torch.testing.assert_close(network.supervised.state_dict(), supervised)
    assert not network.policy.word_bias.equal(network.supervised.word_bias)


def test_a_task_of_ones_own_trains_on_a_python_reward():
    data = rlnlp.TaskDataModule(runpy.run_path(EXAMPLES / "ratings_task.py")["RATINGS"], data_settings=FEW)

    def five_stars(predictions, references, examples):
        return [float(stars == 5) for stars in predictions]

    method, adam = Method(estimator=Exact()), partial(optim.Adam, lr=0.1)
    module = rlnlp.PolicyGradientModule(data.task, data.task.network(), method, reward=five_stars, optimizer=adam)
    assert fit(module, data, max_epochs=5).callback_metrics["train/reward"] > 0.9


class Batches(Callback):
    def __init__(self):
        self.seen = []

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        self.seen.append(batch.tensors())


@pytest.mark.parametrize(
    ("optimizer", "scheduler"),
    [
        (partial(optim.SGD, lr=0.1, momentum=0.9), partial(lr_scheduler.OneCycleLR, max_lr=0.3, total_steps=8)),
        (partial(optim.AdamW, lr=0.01, weight_decay=0), partial(lr_scheduler.OneCycleLR, max_lr=0.03, total_steps=8)),
        (partial(optim.Adam, lr=0.01), partial(lr_scheduler.StepLR, step_size=3, gamma=0.5)),
        (partial(optim.RMSprop, lr=0.01), partial(lr_scheduler.CosineAnnealingLR, T_max=8)),
        (partial(optim.Adafactor, lr=0.01), partial(lr_scheduler.ExponentialLR, gamma=0.8)),
        *((kind, None) for kind in (optim.Adagrad, optim.Adadelta, optim.Adamax, optim.ASGD, optim.RAdam)),
    ],
    ids=lambda part: getattr(getattr(part, "func", part), "__name__", ""),
)
def test_training_equals_a_plain_loop_with_torchs_optimizer_and_scheduler(data, optimizer, scheduler):
    module, batches = babi(data, optimizer=optimizer, scheduler=scheduler), Batches()
    network, start = copy.deepcopy(module.network), weights_of(module)
    fit(module, data, callbacks=batches, gradient_clip_val=0.3)

    plain = optimizer(network.parameters())
    schedule = scheduler(plain) if scheduler else None
    for batch in batches.seen:
        plain.zero_grad()
        F.cross_entropy(network(batch), batch["answer"]).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.3)
        plain.step()
        if schedule:
            schedule.step()
    moved, wanted = (
        torch.cat([(each[name] - start[name]).flatten() for name in start])
        for each in (weights_of(module), network.state_dict())
    )
    assert (moved - wanted).norm() < 0.01 * wanted.norm()


def test_muon_steps_the_matrices_and_adamw_the_rest(data):
    data = BabiDataModule(model="lstm", data_settings=FEW, batch_size=12)
    module = babi(data, optimizer=partial(optim.Muon, lr=0.01, weight_decay=0), gradient_clip=None)
    network, batches = copy.deepcopy(module.network), Batches()
    fit(module, data, callbacks=batches, max_steps=1)
    F.cross_entropy(network(batches.seen[0]), batches.seen[0]["answer"]).backward()
    optim.Muon([each for each in network.parameters() if each.ndim == 2], lr=0.01, weight_decay=0).step()
    optim.AdamW([each for each in network.parameters() if each.ndim != 2], lr=0.01, weight_decay=0).step()
    torch.testing.assert_close(weights_of(module), network.state_dict(), atol=3e-4, rtol=0)


def test_a_plateau_lowers_the_rate(data):
    plateau = partial(lr_scheduler.ReduceLROnPlateau, mode="max", patience=0, factor=0.5, eps=0)
    trainer = fit(babi(data, optimizer=partial(optim.SGD, lr=1e-12), scheduler=plateau), data, max_epochs=3)
    assert trainer.optimizers[0].param_groups[0]["lr"] == 0.25e-12


class Witness(Callback):
    """Checks each step's loss and gradient against a plain backward pass."""

    def __init__(self):
        self.steps, self.hooks, self.validations = [], [], []

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        tensors, network = batch.tensors(), copy.deepcopy(module.network)
        self.loss = F.cross_entropy(network(tensors), tensors["answer"])
        self.gradients = torch.autograd.grad(self.loss, list(network.parameters()))

    def on_after_backward(self, trainer, module):
        self.hooks.append("after_backward")
        torch.testing.assert_close([each.grad for each in module.network.parameters()], list(self.gradients))

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.hooks.append("before_step")
        torch.testing.assert_close([each.grad for each in module.network.parameters()], list(self.gradients))

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        self.steps.append((trainer.global_step, trainer.current_epoch, batch_idx))
        assert outputs["loss"].item() == pytest.approx(self.loss.item(), rel=1e-5)
        assert trainer.callback_metrics["train/loss/supervised"].item() == pytest.approx(self.loss.item(), rel=1e-5)

    def on_validation_end(self, trainer, module):
        self.validations.append((trainer.global_step, trainer.callback_metrics["val/accuracy"].item()))


@pytest.mark.parametrize("accumulate", [1, 3])
def test_a_callback_sees_true_steps_losses_gradients_and_validations_and_changes_nothing(prepared, accumulate):
    data, witness = BabiDataModule(prepared=prepared, batch_size=12, accumulate=accumulate), Witness()
    watched, alone = babi(data), babi(data)
    with replaying_on_the_cpu() as runners:
        fit(watched, data, callbacks=witness)
        fit(alone, data)
    assert "gradient" in recorded_parts(runners[0])
    assert witness.steps == [(step + 1, step // 4, step % 4) for step in range(8)]
    assert witness.hooks == ["after_backward", "before_step"] * 8
    assert [step for step, _ in witness.validations] == [4, 8]
    torch.testing.assert_close(weights_of(watched), weights_of(alone), rtol=0, atol=0)


def test_a_callbacks_change_to_a_gradient_takes_effect(data):
    module = babi(data, optimizer=partial(optim.SGD, lr=0.1), gradient_clip=None)
    first, *_ = module.network.parameters()
    wanted = first.detach() - 0.1 * 2
    callback = LambdaCallback(on_before_optimizer_step=lambda *_: first.grad.fill_(2))
    fit(module, data, callbacks=callback, max_steps=1)
    torch.testing.assert_close(first.detach(), wanted)


def test_every_update_of_the_clipped_estimator_is_a_global_step(data):
    module = babi(data, Method(estimator=Clipped(samples=2, updates=3)))
    assert fit(module, data, max_steps=6).global_step == 6
    assert module.steps_done == module.total_steps == 2


def test_a_logger_gets_means_at_the_trainers_interval(data):
    losses = []
    callback = LambdaCallback(on_train_batch_end=lambda _, __, outputs, *___: losses.append(outputs["loss"].item()))
    data.batch_size = 11  # so that all four batches count alike
    fit(babi(data), data, callbacks=callback, logger=CSVLogger(".", "csv", ""), log_every_n_steps=3)
    rows = list(csv.DictReader(Path("csv/metrics.csv").read_text().splitlines()))
    logged = {int(row["step"]): float(row["train/loss/supervised"]) for row in rows if row["train/loss/supervised"]}
    windows = {3: losses[:3], 4: losses[3:4], 6: losses[4:6], 8: losses[6:]}
    assert logged == pytest.approx({step: sum(window) / len(window) for step, window in windows.items()})
    assert [int(row["step"]) for row in rows if row["val/accuracy"]] == [4, 8]


def test_lightnings_early_stopping_stops(data):
    module = babi(data, optimizer=partial(optim.SGD, lr=0))
    assert fit(module, data, max_epochs=9, callbacks=EarlyStopping("val/accuracy", patience=2)).global_step == 12


@pytest.mark.parametrize("step", [4, 6])
def test_lightnings_checkpoints_hold_the_ema_and_resume_exactly(data, step):
    def module():
        torch.manual_seed(1)
        method = Method(Mixed(), Sampled(2), Learned(data.task.network().feature_size), kl=0.1)
        return babi(data, method, ema_decay=0.9, scheduler=partial(rlnlp.WarmupDecay, steps=12))

    whole, resumed = module(), module()
    saver = ModelCheckpoint(".", "{step}", every_n_train_steps=2, save_top_k=-1)
    fit(whole, data, max_epochs=3, callbacks=saver, enable_checkpointing=True)
    assert fit(resumed, data, f"step={step}.ckpt", max_epochs=3).global_step == 12
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    fit(finished := module(), data, "step=12.ckpt", max_steps=12)  # no step is left to take
    torch.testing.assert_close(finished.state_dict(), whole.state_dict(), rtol=0, atol=0)
    last = torch.load("step=12.ckpt")
    torch.testing.assert_close(last["state_dict"], whole.state_dict(), rtol=0, atol=0)
    first = next(iter(last["state_dict"]))
    assert not last["trained_state_dict"][first].equal(last["state_dict"][first])


def test_the_trainers_bfloat16_sees_each_update(data):
    """A copy of the weights that autocast kept would hide the earlier updates from the later ones."""
    data = BabiDataModule(model="lstm", data_settings=FEW, batch_size=12)
    module = babi(data, Method(estimator=Clipped(samples=4, clip=1e-3)), optimizer=partial(optim.Adam, lr=0.1))
    dtypes = set()
    module.network.head.register_forward_hook(lambda _, __, output: dtypes.add(output.dtype))
    assert fit(module, data, max_steps=4, precision="bf16-mixed").callback_metrics["train/clipped"] > 0
    assert dtypes == {torch.bfloat16}


def test_lightnings_seed_decides_the_order_and_the_samples(prepared):
    def trained(seed):
        seed_everything(seed, verbose=False)
        data = BabiDataModule(prepared=prepared, batch_size=12)
        fit(module := babi(data, Method()), data, max_epochs=1)
        return next(module.parameters())

    assert trained(1).equal(trained(1))
    assert not trained(1).equal(trained(2))


class Counting(Baseline):
    def value(self, trial):
        return torch.zeros_like(trial.rewards)


@pytest.mark.parametrize(
    ("options", "callbacks", "eager", "reason"),
    [
        ({"method": Method(baseline=Counting())}, [], "gradient after_update", "the baseline Counting does not set"),
        ({"method": Method(), "reward": lambda p, *_: [0] * len(p)}, [], "gradient", "is a Python function"),
        ({"optimizer": optim.Adafactor}, [], "optimizer", "only torch's fused Adam and AdamW"),
        ({"scheduler": partial(lr_scheduler.OneCycleLR, max_lr=1, total_steps=8)}, [], "optimizer", "`betas` changes"),
        ({}, [LambdaCallback(on_before_backward=lambda *_: None)], "gradient", "the hook `on_before_backward`"),
    ],
)
def test_a_part_that_cannot_be_recorded_runs_eagerly_and_says_why(data, capsys, options, callbacks, eager, reason):
    with replaying_on_the_cpu() as runners:
        fit(babi(data, **options), data, callbacks=callbacks)
    assert recorded_parts(runners[0]) == {"gradient", "optimizer", "after_update"} - set(eager.split())
    assert capsys.readouterr().err.count(reason) == 1


@pytest.mark.parametrize(
    ("options", "trainer_options", "message"),
    [
        ({}, {"accumulate_grad_batches": 2}, "give the data module the whole batch_size, and accumulate=2"),
        ({}, {"precision": "64-true"}, "Use 32-true or bf16-mixed"),
        ({}, {"gradient_clip_val": 1, "gradient_clip_algorithm": "value"}, "only by its norm"),
        ({"optimizer": optim.LBFGS}, {}, "LBFGS cannot be used"),
        ({"ema_decay": 0.9}, {"callbacks": EMAWeightAveraging()}, "Leave out ema_decay"),
        ({}, {"precision": "bf16-true", "num_sanity_val_steps": 1}, "Use 32-true or bf16-mixed"),
        ({"method": Supervised()}, {}, "must be a Method"),
        ({}, {"callbacks": LambdaCallback(setup=lambda _, module, stage: module.freeze())}, "nothing to train"),
        ({"reward": "f1"}, {}, "no reward 'f1'. Choose from: accuracy"),
    ],
)
def test_what_cannot_work_is_refused(data, options, trainer_options, message):
    with pytest.raises(rlnlp.UserError, match=message):
        fit(babi(data, **options), data, **trainer_options)


@pytest.mark.parametrize("trainable", [True, False])
def test_freezing_or_unfreezing_during_training_is_refused(data, trainable):
    module = babi(data)
    first = next(module.parameters()).requires_grad_(trainable)
    callback = LambdaCallback(on_train_epoch_end=lambda *_: first.requires_grad_(not trainable))
    with pytest.raises(rlnlp.UserError, match=f"was {'frozen' if trainable else 'unfrozen'} after the optimizer"):
        fit(module, data, callbacks=callback)


def test_a_subclass_must_call_the_hooks_that_it_overrides(data):
    class Forgets(BabiModule):
        def on_validation_epoch_end(self):
            self.log("mine", 1.0)

    class Remembers(BabiModule):
        def on_validation_epoch_end(self):
            super().on_validation_epoch_end()
            self.log("mine", 1.0)

    arguments = data.task, data.task.network(), Method()
    with pytest.raises(rlnlp.UserError, match=r"must call super\(\).on_validation_epoch_end"):
        Forgets(*arguments)
    assert {"mine", "val/score"} <= fit(Remembers(*arguments), data).callback_metrics.keys()


def test_a_parameter_that_would_not_be_trained_is_refused(data):
    module = babi(data)
    module.scale = torch.nn.Parameter(torch.ones(()))
    with pytest.raises(rlnlp.UserError, match="scale would not be trained"):
        fit(module, data)


def test_a_subclasss_act_runs_at_every_step_unless_it_opts_in(data):
    class Counts(BabiModule):
        def act(self, network, batch):
            calls.append(self.global_step)
            return super().act(network, batch)

    calls = []
    with replaying_on_the_cpu():
        fit(Counts(data.task, data.task.network(), Method()), data)
        assert set(calls) == set(range(8))
        Counts.capturable, calls = True, []
        fit(Counts(data.task, data.task.network(), Method()), data)
        assert set(calls) < set(range(8))


def test_reloaded_data_is_not_left_to_a_graph_of_the_old_data(data):
    with replaying_on_the_cpu() as runners:
        fit(babi(data), data, reload_dataloaders_every_n_epochs=1)
    assert recorded_parts(runners[0]) == {"optimizer", "after_update"}


def test_only_data_with_the_modules_vocabulary_is_taken(data, tmp_path):
    def from_a_file(place):
        story = "1 {0} moved to the {1}.\n2 Where is {0}?\t{1}\t1\n"
        (tmp_path / place).write_text("".join(story.format(name, place) for name in ("Mary", "John", "Sue", "Al")))
        return BabiDataModule(data="files", data_settings={"train": tmp_path / place})

    module = babi(from_a_file("garden"))
    trainer = fit(module, from_a_file("garden"))
    with pytest.raises(rlnlp.UserError, match="another vocabulary"):
        trainer.validate(module, from_a_file("office"))
    with pytest.raises(rlnlp.UserError, match="needs a TaskDataModule"):
        fit(module, torch.utils.data.DataLoader([1, 2]))
    with pytest.raises(rlnlp.UserError, match="give the Trainer the data module itself"):
        data.train_dataloader()


def test_overfitting_repeats_its_batch(data):
    fit(babi(data), data, callbacks=(batches := Batches()), overfit_batches=1)
    first, second = batches.seen
    assert first["answer"].equal(second["answer"])


def test_lightnings_weight_averaging_reaches_the_network(data):
    module, seen = babi(data), []
    watcher = LambdaCallback(on_train_batch_end=lambda *_: seen.append(next(module.parameters()).detach().clone()))
    fit(module, data, callbacks=[watcher, EMAWeightAveraging(decay=0.5)], max_steps=2)
    torch.testing.assert_close(next(module.parameters()).detach(), (seen[0] + seen[1]) / 2)


def test_stochastic_weight_averaging_anneals_to_its_rate(data):
    averaging = StochasticWeightAveraging(0.05, swa_epoch_start=1, annealing_epochs=2)
    trainer = fit(babi(data), data, callbacks=averaging, max_epochs=3)
    assert trainer.callback_metrics["train/learning_rate"].item() == pytest.approx(0.05)


def test_the_tuner_tries_its_learning_rates_and_restores_the_weights(data):
    module = babi(data)
    start, trainer = weights_of(module), Trainer(max_epochs=9, accelerator="cpu", logger=False)
    results = Tuner(trainer).lr_find(module, datamodule=data, max_lr=0.01, num_training=6, update_attr=False).results
    assert results["lr"][-1] == pytest.approx(0.01)
    assert torch.tensor(results["loss"]).isfinite().all()
    torch.testing.assert_close(weights_of(module), start, rtol=0, atol=0)


def test_an_interrupted_validation_leaves_no_trace_in_a_test(data):
    module = babi(data)
    with pytest.raises(ZeroDivisionError):
        fit(module, data, callbacks=LambdaCallback(on_validation_batch_end=lambda *_: 1 / 0))
    (scores,) = Trainer(accelerator="cpu", logger=False).test(module, data, verbose=False)
    assert all(name.startswith("test/") for name in scores)


def test_dialogue_predicts_more_examples_than_it_validates(monkeypatch):
    monkeypatch.setattr("rlnlp.tasks.dialogue.module._VALIDATION_PAIRS", 3)
    settings = {"hidden": 8, "max_reply_tokens": 3, "beam": 1}
    data = DialogueDataModule(model_settings=settings, data_settings=FEW, batch_size=12)
    module = DialogueModule(data.task, data.task.network(), Method(Supervised()))
    batches = Trainer(accelerator="cpu", logger=False).predict(module, data)
    assert sum(map(len, batches)) == len(data.data.examples("test")) > 3


@pytest.mark.filterwarnings("ignore:.*fork")
def test_lightnings_own_ddp_gives_one_processs_weights(data):
    if torch.cuda.is_available():
        pytest.skip("a process that has used CUDA cannot fork")
    one, two = babi(data, optimizer=partial(optim.SGD, lr=0.1)), babi(data, optimizer=partial(optim.SGD, lr=0.1))
    alone, together = fit(one, data), fit(two, data, devices=2, strategy="ddp_fork")
    torch.testing.assert_close(weights_of(two), weights_of(one))
    assert together.callback_metrics["val/accuracy"] == alone.callback_metrics["val/accuracy"]
