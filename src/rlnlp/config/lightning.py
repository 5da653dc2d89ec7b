"""Rewrites Lightning's and torch's spellings of settings as ours, so that either gives the same plan.

What was typed beats what a file says. Typing both spellings of one setting is refused.
"""

import copy
import math
import os
import re
import shutil
import subprocess
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from rlnlp.config.components import is_adamw
from rlnlp.config.files import Config
from rlnlp.errors import UserError
from rlnlp.runs.plan import Batches, ResultArguments, RuntimeArguments, Settings
from rlnlp.training.spec import UnusedSettingError

_PRECISIONS = {"32": "float32", "32-true": "float32", "bf16": "bfloat16", "bf16-mixed": "bfloat16"}
_UNSUPPORTED_PRECISIONS = {
    ("16", "16-mixed"): "float16 needs loss scaling, which the training step does not do",
    ("16-true", "bf16-true", "64", "64-true"): "the weights and the optimizer's state are always kept in float32",
}


class _TrainerSpellings(Settings):
    max_epochs: int | None = Field(None, ge=-1)
    max_steps: int | None = Field(None, ge=-1)
    accumulate_grad_batches: PositiveInt | None = None
    gradient_clip_val: NonNegativeFloat | None = None
    val_check_interval: Batches | None = None
    check_val_every_n_epoch: PositiveInt | None = None
    log_every_n_steps: PositiveInt | None = None
    strategy: Literal["auto", "ddp"] | None = None  # several devices always train with DDP
    fast_dev_run: NonNegativeInt | None = None  # true counts as 1


class _OptimizerSpellings(Settings):
    lr: PositiveFloat | None = None
    weight_decay: NonNegativeFloat | None = None


def translate(config: Config, typed: set[str]) -> tuple[Config, Config]:
    """The config in our spellings, and the arguments for Lightning's Trainer that cannot change a result."""
    config = copy.deepcopy(config)
    trainer = config["trainer"]
    if "lightning" in trainer:
        raise UserError("trainer.lightning is not a setting here. Leave out `lightning.`, as in trainer.profiler.")
    runtime_arguments = _take(RuntimeArguments, trainer, "trainer").model_dump(exclude_none=True)
    trainer["lightning"] = _take(ResultArguments, trainer, "trainer").model_dump(exclude_none=True)
    spellings = _take(_TrainerSpellings, trainer, "trainer")
    translation = _Translation(config, typed)
    translation.lengths(spellings)
    translation.batches(spellings)
    translation.intervals(spellings)
    translation.clipping(spellings)
    translation.optimizer(_take(_OptimizerSpellings, config["optimizer"], "optimizer"))
    translation.scheduler()
    trainer["precision"] = _precision(trainer.get("precision"))
    trainer["accelerator"] = "cuda" if trainer.get("accelerator") == "gpu" else trainer.get("accelerator")
    trainer["devices"] = _devices(trainer.get("devices"), trainer["accelerator"])
    return config, runtime_arguments


def without_needless_plus(override: str) -> str:
    """Other Lightning projects need a `+` before these keys. Hydra would refuse it, since they have values here."""
    return re.sub(r"^\+(?=trainer\.(precision|accelerator|devices|num_nodes)=)", "", override)


def _take[T: Settings](settings: type[T], values: Config, key: str) -> T:
    """Remove that class's settings from the values, and check them."""
    return settings.checked({name: values.pop(name, None) for name in settings.model_fields}, key)


class _Translation:
    """Changes the config in place."""

    def __init__(self, config: Config, typed: set[str]) -> None:
        self.config, self.typed = config, typed
        self.trainer = config["trainer"]
        # A malformed stage is refused later, with the others' mistakes.
        self.stages = {name: stage for name, stage in config["stages"].items() if isinstance(stage, dict)}

    def lengths(self, given: _TrainerSpellings) -> None:
        epochs, steps = (None if value == -1 else value for value in (given.max_epochs, given.max_steps))
        if given.max_epochs == -1 and steps is None:
            raise UserError("trainer.max_epochs=-1 needs trainer.max_steps, since a stage's schedule needs a length.")
        if epochs is not None and steps != 0:
            self._set_in_stages("trainer.max_epochs", {"epochs": epochs, "steps": None})
            if steps:  # whichever comes first
                self._set("trainer.max_steps", "limit.steps", min(steps, self.config["limit"]["steps"] or steps))
        elif steps is not None:
            self._set_in_stages("trainer.max_steps", {"steps": steps}, rivals=("epochs",))

    def batches(self, given: _TrainerSpellings) -> None:
        factor = given.accumulate_grad_batches
        if factor and self._applies("trainer.accumulate_grad_batches", "trainer.accumulate"):
            _multiply(self.trainer, "accumulate", factor)
            for owner in (self.trainer, *self.stages.values()):
                _multiply(owner, "batch_size", factor)
        if count := given.fast_dev_run:
            self._set("trainer.fast_dev_run", "limit.steps", count)
            if isinstance(size := self.trainer["batch_size"], int):
                self._set("trainer.fast_dev_run", "limit.examples", count * size)

    def intervals(self, given: _TrainerSpellings) -> None:
        interval, epochs = given.val_check_interval, given.check_val_every_n_epoch
        if interval is not None and epochs not in (None, 1):
            raise UserError("Give trainer.val_check_interval or trainer.check_val_every_n_epoch, but not both.")
        if not self._applies("trainer.validate_every_steps", "trainer.validate_every"):
            self.trainer["validate_every_steps"] = None
        source = "trainer.check_val_every_n_epoch" if interval is None else "trainer.val_check_interval"
        if (interval or epochs) and self._applies(source, "trainer.validate_every", "trainer.validate_every_steps"):
            if isinstance(interval, int):  # Lightning counts micro-batches here
                self.trainer["validate_every_steps"] = math.ceil(interval / (given.accumulate_grad_batches or 1))
            else:
                self.trainer |= {"validate_every": interval or epochs, "validate_every_steps": None}
        if given.log_every_n_steps:
            self._set("trainer.log_every_n_steps", "log_every", given.log_every_n_steps)

    def clipping(self, given: _TrainerSpellings) -> None:
        if given.gradient_clip_val is not None or "trainer.gradient_clip_val" in self.typed:
            self._set("trainer.gradient_clip_val", "trainer.gradient_clip", given.gradient_clip_val or None)

    def optimizer(self, given: _OptimizerSpellings) -> None:
        if given.lr is not None:
            self._set_in_stages("optimizer.lr", {"learning_rate": given.lr})
        if given.weight_decay is not None:
            self._set("optimizer.weight_decay", "trainer.weight_decay", given.weight_decay)
        elif not is_adamw(self.config["optimizer"]) and "trainer.weight_decay" not in self.typed:
            self.trainer["weight_decay"] = 0.0  # most others add it to the gradient, where AdamW's default is too much

    def scheduler(self) -> None:
        if not self.config["scheduler"].get("_target_"):
            return
        for name, stage in self.stages.items():
            for key in sorted({f"stages.{name}.warmup", f"stages.{name}.schedule"} & self.typed):
                advice = "It works with scheduler=none."
                raise UnusedSettingError(f"{key} would be ignored: the scheduler sets the rate. {advice}", key)
            stage |= {"warmup": 0.0, "schedule": "constant"}

    def _applies(self, source: str, *ours: str) -> bool:
        """Whether the setting `source` decides, which it does unless one of our spellings was typed."""
        rivals = [key for key in ours if key in self.typed]
        if rivals and source in self.typed:
            raise UserError(f"{source} and {rivals[0]} set the same thing. Give only one of them.")
        return not rivals

    def _set(self, source: str, key: str, value: Any) -> None:
        if self._applies(source, key):
            group, _, name = key.rpartition(".")
            (self.config[group] if group else self.config)[name] = value

    def _set_in_stages(self, source: str, values: Config, rivals: tuple[str, ...] = ()) -> None:
        """Set the values in each stage that trains, except those for which the user typed their own."""
        ours = {name: [f"stages.{name}.{key}" for key in (*values, *rivals)] for name in self.stages}
        training = [name for name in self.stages if self._trains(name)]
        free = [name for name in training if self.typed.isdisjoint(ours[name])]
        for name in free:
            self.stages[name] |= values
        if not free:
            self._applies(source, *(key for keys in ours.values() for key in keys))

    def _trains(self, name: str) -> bool:
        stage = self.stages[name]
        only_epochs_typed = f"stages.{name}.epochs" in self.typed and f"stages.{name}.steps" not in self.typed
        return bool(stage.get("epochs") if only_epochs_typed or stage.get("steps") is None else stage["steps"])


def _multiply(values: Config, key: str, factor: int) -> None:
    if isinstance(values.get(key), int):
        values[key] *= factor


def _precision(value: Any) -> Any:
    for spellings, reason in _UNSUPPORTED_PRECISIONS.items():
        if str(value) in spellings:
            raise UserError(f"trainer.precision={value} is not supported: {reason}. Choose from: bf16-mixed, 32-true.")
    return _PRECISIONS.get(str(value), value)


def _devices(value: Any, accelerator: Any) -> Any:
    if isinstance(value, list):
        raise UserError("trainer.devices is a number of devices. Choose which GPUs with CUDA_VISIBLE_DEVICES=0,2.")
    if value not in ("auto", -1):
        return value
    return 1 if accelerator == "cpu" else max(1, _visible_gpus())


def _visible_gpus() -> int:
    """Counted by the driver's own tool, since importing torch takes seconds."""
    if not shutil.which("nvidia-smi"):
        return 0
    listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True, check=False)
    if listing.returncode:
        raise UserError("Could not count the GPUs, because nvidia-smi failed. Set trainer.devices to a number.")
    count = sum(line.startswith("GPU ") for line in listing.stdout.splitlines())
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return count if visible is None else min(count, len(visible.split(",")))
