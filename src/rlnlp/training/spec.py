"""What a task offers, known without importing torch."""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from rlnlp.errors import UserError
from rlnlp.runs.plan import DataSettings, ModelSettings

if TYPE_CHECKING:
    from rlnlp.training.task import Task


@dataclass(frozen=True)
class TaskSpec:
    name: str
    task_class: str  # "module:Class" of its Task
    module_class: str  # and of its Lightning module
    models: dict[str, type[ModelSettings]]
    data: dict[str, type[DataSettings]]
    rewards: tuple[str, ...]  # the default first
    objective: str  # the paper's
    baseline: str  # the default whenever actions are sampled
    exact_label: str = "unbiased"  # how `estimator=exact` is described
    learns_from_reward_alone: bool = False  # if not, RL from random weights gets a warning

    def model_settings(self, values: dict[str, Any]) -> ModelSettings:
        return self._choose("model", self.models, values).checked(values, "model")

    def data_settings(self, values: dict[str, Any]) -> DataSettings:
        return self._choose("data", self.data, values).checked(values, "data")

    def task(
        self, model: dict[str, Any], folder: Path, data: dict[str, Any] | None = None, accelerator: str = "auto"
    ) -> "Task":
        return resolve_name(self.task_class)(
            self.model_settings(model), folder, data and self.data_settings(data), accelerator
        )

    def _choose(self, group: str, options: dict[str, Any], values: dict[str, Any]) -> Any:
        if values.get("name") not in options:
            raise UserError(
                f"{group}={values.get('name')} does not apply to task={self.name}. Choose from: {', '.join(options)}."
            )
        return options[values["name"]]
