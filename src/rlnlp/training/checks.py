"""Refuses those uses of Lightning that would fail obscurely, or train wrongly without any error."""

import inspect
from typing import TYPE_CHECKING, Any

from pytorch_lightning.callbacks import StochasticWeightAveraging, WeightAveraging

from rlnlp.errors import UserError
from rlnlp.training.datamodule import PreparedDataModule
from rlnlp.training.preparing.prepare import tree_fingerprint

if TYPE_CHECKING:
    from rlnlp.training.module import PolicyGradientModule

AVERAGING_CALLBACKS = (WeightAveraging, StochasticWeightAveraging)
_ESSENTIAL_HOOKS = (
    *("configure_callbacks", "setup", "configure_optimizers", "on_save_checkpoint", "on_load_checkpoint"),
    *("on_train_start", "training_step", "on_train_end", "on_test_epoch_end"),
    *("on_validation_model_eval", "validation_step", "on_validation_epoch_end", "on_validation_end"),
)


def check_overrides(subclass: type, base: type) -> None:
    """Lightning's own hooks are empty, so people are used to overriding them without calling `super`."""
    for hook in _ESSENTIAL_HOOKS:
        own = getattr(subclass, hook)
        if own is not getattr(base, hook) and hook not in inspect.unwrap(own).__code__.co_names:
            raise UserError(
                f"{subclass.__name__}.{hook} must call super().{hook}, which does a part of the module's work. To "
                "change the loss, override `act`. To change the optimizer, pass `optimizer` and `scheduler`."
            )


def check_trainer(module: "PolicyGradientModule") -> None:
    trainer: Any = module.trainer  # Lightning does not declare `callbacks` and `datamodule`
    if trainer.gradient_clip_algorithm == "value":
        raise UserError("The gradient can be clipped only by its norm. Leave out gradient_clip_algorithm.")
    if module.ema_decay and any(isinstance(callback, AVERAGING_CALLBACKS) for callback in trainer.callbacks):
        raise UserError("The module's EMA would replace the callback's average of the weights. Leave out ema_decay.")
    if not isinstance(trainer.datamodule, PreparedDataModule):
        raise UserError("This module needs a TaskDataModule, as in trainer.fit(module, datamodule).")
    own, given = module.task.folder, trainer.datamodule.task.folder
    if own != given and tree_fingerprint(own) != tree_fingerprint(given):
        raise UserError(
            "This data module encodes text with another vocabulary than the module's task does. Build it with the "
            "same model and the same training data, and give it any new examples as its test data."
        )


def check_parameters(module: "PolicyGradientModule") -> None:
    if not any(parameter.requires_grad for parameter in module.trained_part().parameters()):
        raise UserError("There is nothing to train, because all of the network's parameters are frozen.")
    for name, parameter in module.named_parameters():
        if parameter.requires_grad and name.partition(".")[0] not in ("network", "method", "reference_model"):
            raise UserError(f"The parameter {name} would not be trained. Move it into the network, or freeze it.")
