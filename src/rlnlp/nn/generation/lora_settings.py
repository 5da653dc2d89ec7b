"""The settings of a LoRA adapter. They are checked before torch is imported."""

import json
from typing import Annotated

from pydantic import AfterValidator, PositiveFloat, PositiveInt

from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import Settings


class LoraSettings(Settings):
    """The settings of `model.lora`. Without a rank, all of the model's weights are trained."""

    rank: PositiveInt | None = None
    alpha: PositiveFloat | None = None  # if None, twice the rank
    target_modules: str | list[str] = "all-linear"


def _options_need_a_rank(lora: LoraSettings) -> LoraSettings:
    if lora.rank is None and lora != LoraSettings():
        raise ValueError("its options would be ignored without model.lora.rank")
    return lora


Lora = Annotated[LoraSettings, AfterValidator(_options_need_a_rank)]


def check_same_adapter(lora: LoraSettings, run: str, advice: str = "") -> None:
    """Refuse to start from the weights of a run that had another adapter."""
    saved = LoraSettings.model_validate(RunFolder.open(run).plan().model.get("lora", {}))
    for key, value in saved:
        if getattr(lora, key) != value:
            raise UserError(
                f"init_from={run} has model.lora.{key}={value}, but this run has {getattr(lora, key)}. "
                f"Set model.lora.{key}={json.dumps(value)}.{advice}"
            )
