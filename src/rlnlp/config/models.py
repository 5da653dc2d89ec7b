"""Resolves `model=`: the model's settings, and those that it takes from the run in `init_from`."""

from typing import Any

from rlnlp.config.recipe import Config
from rlnlp.config.registry import TASKS, known_tasks
from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import ModelSettings
from rlnlp.training.spec import TaskSpec


def own_models() -> dict[str, type[ModelSettings]]:
    """Hydra reads the choice of task before that of model, so the task has been loaded by now."""
    return {name: model for spec in known_tasks() if spec.name not in TASKS for name, model in spec.models.items()}


def model_config(name: str) -> dict[str, Any]:
    """What a YAML file would hold, for a model that has none."""
    model = own_models()[name]
    fields = model.model_fields.items()
    values = {
        key: "???" if field.is_required() else field.get_default(call_default_factory=True) for key, field in fields
    }
    return values | {"name": name, "sizes": dict.fromkeys(("small", "paper"), model.training._asdict())}


def resolve_model(config: Config, spec: TaskSpec, typed: set[str]) -> ModelSettings:
    values = {key: value for key, value in config["model"].items() if key != "sizes"}
    if "experiment" in typed and typed & {"model", "task"} and values.get("name") in spec.models:
        # Its learning rates were tuned for its own model too, so dropping these would not make it fit.
        foreign = {f"model.{key}" for key in values.keys() - spec.models[values["name"]].model_fields.keys()} - typed
        if foreign:
            raise UserError(
                f"This experiment sets {min(foreign)}, which model={values['name']} does not have. "
                f"In its place, type task={spec.name} data={config['data']['name']}."
            )
    if not config["init_from"]:
        return spec.model_settings(values)
    folder = RunFolder.open(str(config["init_from"]))
    source = folder.plan()
    if source.task != spec.name:
        raise UserError(f"init_from={config['init_from']} was trained for task={source.task}, not task={spec.name}.")
    if not typed & {"model", "size", "experiment"}:
        # The saved weights bring their architecture with them.
        values = source.model | {key: value for key, value in values.items() if f"model.{key}" in typed}
    saved = spec.model_settings(folder.model_settings())
    if values.get("name") == saved.name:
        # The default of a setting that is newer than those weights is no choice against them.
        newer = {key: value for key, value in saved.encoding().items() if key not in source.model}
        values |= {key: value for key, value in newer.items() if f"model.{key}" not in typed}
    model = spec.model_settings(values)
    for key, value in ({"name": saved.name} | saved.encoding()).items():
        if (found := model.model_dump(mode="json")[key]) != value and key not in model.left_open():
            raise UserError(f"init_from={config['init_from']} has model.{key}={value}, but this run has {found}.")
    return model
