"""Optimizers, schedulers, callbacks, loggers and Lightning's spellings, from what a user types to a plan."""

import inspect
import subprocess
import sys
from pkgutil import resolve_name

import pytest
import torch
from running import RUN_PY

from rlnlp.config.composing import plans_for
from rlnlp.config.files import choice_files
from rlnlp.errors import UserError
from rlnlp.plugins.components import factory
from rlnlp.runs.plan import Component
from rlnlp.runs.settings import flatten


def plan_of(text):
    (plan,) = plans_for((text if text.startswith(("task=", "experiment=")) else f"task=babi {text}").split())
    return plan


def settings_of(text):
    return flatten(plan_of(text).model_dump(mode="json", exclude={"overrides"}))


@pytest.mark.parametrize("typed", ["", "optimizer=adamw", "optimizer.eps=1e-8", "optimizer._target_=torch.optim.AdamW"])
def test_the_default_optimizer_is_that_of_stored_runs(typed):
    assert plan_of(typed).optimizer == Component(target="torch.optim.AdamW")


@pytest.mark.parametrize("name", choice_files("optimizer"))
def test_an_optimizers_file_has_torchs_own_defaults(name):
    """An option at its file's default is left out of the plan, which is right only if torch has the same default."""
    options = dict(choice_files("optimizer")[name])
    parameters = inspect.signature(resolve_name(options.pop("_target_"))).parameters
    found = {key: tuple(value) if isinstance(value, list) else value for key, value in options.items()}
    assert found == {key: parameters[key].default for key in options}


def test_every_usable_optimizer_of_torch_has_a_file():
    classes = {name for name in torch.optim.__all__ if name[0].isupper()} - {"Optimizer", "LBFGS", "SparseAdam"}
    assert classes <= {content["_target_"].rpartition(".")[2] for content in choice_files("optimizer").values()}


@pytest.mark.parametrize(
    ("typed", "name", "options"),
    [
        ("optimizer=sgd optimizer.momentum=0.9", "SGD", {"momentum": 0.9}),
        ("optimizer._target_=torch.optim.SGD +optimizer.momentum=0.9", "SGD", {"momentum": 0.9}),
        ("optimizer._target_=torch.optim.Adagrad optimizer.eps=1e-8", "Adagrad", {"eps": 1e-8}),
        ("optimizer.betas=[0.8,0.9] +optimizer.fused=false", "AdamW", {"betas": [0.8, 0.9], "fused": False}),
    ],
)
def test_an_optimizer_gets_the_options_that_were_changed(typed, name, options):
    component = plan_of(typed).optimizer
    assert component == Component(target=f"torch.optim.{name}", options=options)
    built = factory(component)([torch.nn.Parameter(torch.zeros(1))], lr=0.1)
    assert type(built) is getattr(torch.optim, name)
    assert all(built.defaults[key] == pytest.approx(value) for key, value in options.items())


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("optimizer.lr=0.5", "stages.main.learning_rate=0.5"),
        ("optimizer.weight_decay=0.5", "trainer.weight_decay=0.5"),
        ("optimizer=sgd", "optimizer=sgd trainer.weight_decay=0"),
        ("optimizer=sgd optimizer.weight_decay=0.1", "optimizer=sgd trainer.weight_decay=0.1"),
        ("trainer.max_epochs=3", "stages.main.epochs=3"),
        ("+trainer.max_epochs=3 trainer.max_steps=-1", "stages.main.epochs=3"),
        ("trainer.max_steps=7", "stages.main.steps=7"),
        ("trainer.max_steps=7 trainer.max_epochs=-1", "stages.main.steps=7"),
        ("trainer.max_steps=7 trainer.max_epochs=2", "stages.main.epochs=2 limit.steps=7"),
        ("trainer.max_epochs=3 stages.warm_start.epochs=1", "stages.main.epochs=3 stages.warm_start.epochs=1"),
        (
            "task=mnemonic_reader trainer.max_steps=7",
            "task=mnemonic_reader stages.warm_start.steps=7 stages.main.steps=7",
        ),
        ("trainer.batch_size=8 trainer.accumulate_grad_batches=4", "trainer.batch_size=32 trainer.accumulate=4"),
        (
            "trainer.batch_size=8 stages.main.batch_size=2 trainer.accumulate_grad_batches=4",
            "trainer.batch_size=32 stages.main.batch_size=8 trainer.accumulate=4",
        ),
        ("trainer.gradient_clip_val=0.5", "trainer.gradient_clip=0.5"),
        ("trainer.gradient_clip_val=0", "trainer.gradient_clip=null"),
        ("trainer.gradient_clip_val=null", "trainer.gradient_clip=null"),
        ("trainer.val_check_interval=0.25", "trainer.validate_every=0.25"),
        ("trainer.val_check_interval=1", "trainer.validate_every_steps=1"),
        (
            "trainer.batch_size=8 trainer.accumulate_grad_batches=2 trainer.val_check_interval=10",
            "trainer.batch_size=16 trainer.accumulate=2 trainer.validate_every_steps=5",
        ),
        ("trainer.check_val_every_n_epoch=2", "trainer.validate_every=2"),
        ("+trainer.log_every_n_steps=2", "log_every=2"),
        ("trainer.precision=32", "trainer.precision=float32"),
        ("trainer.precision=32-true", "trainer.precision=float32"),
        ("+trainer.precision=bf16", "trainer.precision=bfloat16"),
        ("trainer.precision=bf16-mixed", "trainer.precision=bfloat16"),
        ("+trainer.accelerator=gpu", "trainer.accelerator=cuda"),
        ("trainer.accelerator=cpu trainer.devices=auto", "trainer.accelerator=cpu"),
        ("trainer.strategy=ddp trainer.devices=2", "trainer.devices=2"),
        ("trainer.batch_size=8 trainer.fast_dev_run=true", "trainer.batch_size=8 limit.steps=1 limit.examples=8"),
        ("trainer.batch_size=8 trainer.fast_dev_run=3", "trainer.batch_size=8 limit.steps=3 limit.examples=24"),
        ("trainer.fast_dev_run=false scheduler=none callbacks=none logger=local", ""),
    ],
)
def test_either_spelling_gives_the_same_plan(theirs, ours):
    assert settings_of(theirs) == settings_of(ours)


@pytest.mark.parametrize(("visible", "devices"), [(None, 3), ("0,2", 2)])
def test_all_devices_are_the_visible_gpus(visible, devices, tmp_path, monkeypatch):
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\nfor n in 0 1 2; do echo GPU $n: card; done\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert plan_of("trainer.devices=-1").trainer.devices == devices


def test_other_arguments_are_kept_apart_by_whether_they_can_change_a_result():
    plan = plan_of("trainer.profiler=simple +trainer.limit_train_batches=1 trainer.max_time=00:01:00:00")
    assert plan.runtime.lightning == {"profiler": "simple"}
    assert plan.trainer.lightning == {"limit_train_batches": 1, "max_time": "00:01:00:00"}
    assert type(plan.trainer.lightning["limit_train_batches"]) is int  # 1.0 would mean all of them


def test_a_scheduler_leaves_out_what_the_run_supplies():
    scheduler = plan_of("scheduler=cosine scheduler.eta_min=0.5").scheduler
    assert scheduler == Component(target="torch.optim.lr_scheduler.CosineAnnealingLR", options={"eta_min": 0.5})


def test_callbacks_and_loggers_are_listed_by_name():
    plan = plan_of(
        "callbacks=[early_stopping,model_checkpoint] callbacks.early_stopping.patience=1 "
        "callbacks.model_checkpoint=null +callbacks.clock=lightning.pytorch.callbacks.Timer logger=[csv,wandb]"
    )
    assert list(plan.callbacks) == ["early_stopping", "clock"]
    stopping = factory(plan.callbacks["early_stopping"])()
    assert (stopping.monitor, stopping.mode, stopping.patience) == ("val/score", "max", 1)
    assert plan.callbacks["clock"] == Component(target="pytorch_lightning.callbacks.Timer")
    assert list(plan.runtime.loggers) == ["csv"]
    assert plan.runtime.wandb.project == "rlnlp"


def test_a_sweep_gives_an_option_to_the_jobs_that_have_it():
    plans = plans_for(["task=babi", "optimizer=sgd,adamw", "optimizer.momentum=0.9"])
    assert [plan.optimizer.options for plan in plans] == [{"momentum": 0.9}, {}]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("optimizer=lion", "There is no optimizer=lion.*sgd.*FILE.py:NAME"),
        ("optimizer.momentum=0.9", "optimizer.momentum is not a setting"),
        ("optimizer=sgd +optimizer.momentun=0.9", "optimizer.momentun is not an argument of torch.optim.SGD.*momentum"),
        ("optimizer._target_=torch.optim.SDG", "There is no class torch.optim.SDG"),
        ("optimizer._target_=SGD", "Could not load the optimizer SGD"),
        ("optimizer._target_=torch.load", "must name a subclass of torch.optim.Optimizer"),
        ("optimizer._target_=pytorch_lightning.callbacks.Timer", "must name a subclass of torch.optim.Optimizer"),
        ("optimizer.lr=-1", "optimizer.lr=-1"),
        ("optimizer.lr=1 stages.main.learning_rate=1", "optimizer.lr and stages.main.learning_rate set the same"),
        ("optimizer.weight_decay=1 trainer.weight_decay=1", "set the same thing"),
        ("scheduler=cosine stages.main.warmup=0.1", "stages.main.warmup would be ignored"),
        ("scheduler=step stages.main.schedule=linear", "stages.main.schedule would be ignored"),
        ("scheduler=multi_step", "milestones"),
        ("+scheduler.gamma=0.5", "scheduler needs a class"),
        ("+callbacks.mine.size=1", "Set callbacks.mine._target_"),
        ("+callbacks.mine=absent.py:Mine", "Could not load .* absent.py:Mine"),
        ("trainer.max_epochs=2 stages.main.steps=3", "trainer.max_epochs and stages.main.steps set the same"),
        ("trainer.max_steps=2 stages.main.epochs=3", "trainer.max_steps and stages.main.epochs set the same"),
        ("trainer.max_epochs=-1", "needs trainer.max_steps"),
        ("trainer.max_epochs=0", "Every stage has zero length"),
        ("trainer.accumulate_grad_batches=2 trainer.accumulate=2", "set the same thing"),
        ("trainer.gradient_clip_val=0 trainer.gradient_clip=2", "set the same thing"),
        ("trainer.val_check_interval=5 trainer.validate_every=2", "set the same thing"),
        ("trainer.validate_every_steps=5 trainer.validate_every=2", "set the same thing"),
        ("trainer.val_check_interval=0.5 trainer.check_val_every_n_epoch=2", "not both"),
        ("trainer.val_check_interval=1.5", "trainer.val_check_interval: give a whole number"),
        ("trainer.log_every_n_steps=1 log_every=2", "set the same thing"),
        ("trainer.precision=16-mixed", "loss scaling"),
        ("trainer.precision=64", "kept in float32"),
        ("trainer.devices=[0,1]", "CUDA_VISIBLE_DEVICES"),
        ("trainer.strategy=fsdp", "trainer.strategy=fsdp.*ddp"),
        ("trainer.profiler=fast", "trainer.profiler=fast.*simple"),
        ("+trainer.overfit_batches=2", "trainer.overfit_batches is not a setting"),
        ("+trainer.lightning.plugins=x", "trainer.lightning is not a setting"),
    ],
)
def test_a_mistake_is_refused_by_name(typed, message):
    with pytest.raises(UserError, match=f"(?s){message}"):
        plan_of(typed)


def test_tensorboard_is_refused_where_it_is_not_installed(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    with pytest.raises(UserError, match=r"pip install -e '.\[tensorboard\]'"):
        plan_of("logger=tensorboard")


def test_choices_that_have_files_are_resolved_without_torch():
    typed = "task=babi optimizer=sgd optimizer.momentum=0.9 scheduler=cosine callbacks=early_stopping logger=csv"
    program = (
        f"import sys; sys.path.insert(0, {str(RUN_PY.parent / 'src')!r}); from rlnlp.config.composing import plans_for;"
        f"plans_for({typed.split()} + ['trainer.devices=auto', 'baseline=learned']); print('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "False\n"
