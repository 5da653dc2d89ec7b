"""From a composed config to a plan. Every refusal is made here or in `recipe`, before any data loads."""

from pathlib import Path

from rlnlp.cli.recipe import METHOD_GROUPS, Config, resolve_stages
from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import ModelSettings, Plan, Runtime
from rlnlp.tasks import find_task
from rlnlp.training.spec import TaskSpec

_RUNTIME_KEYS = ("cache_dir", "log_every", "checkpoint_minutes", "share_stages", "wandb", "diagnostics")
_PLAIN_KEYS = ("task", "task_source", "seed", "init_from", "trainer", "limit")
_OTHER_KEYS = ("size", "data", "model", "stages")


def resolve(config: Config, overrides: list[str]) -> Plan:
    if unknown := config.keys() - {*_RUNTIME_KEYS, *_PLAIN_KEYS, *_OTHER_KEYS, *METHOD_GROUPS}:
        raise UserError(f"{', '.join(sorted(unknown))} is not a setting here.")
    spec = find_task(config["task"])
    runtime = Runtime.checked({"directory": str(Path.cwd())} | {key: config[key] for key in _RUNTIME_KEYS})
    typed = {override.partition("=")[0].lstrip("+") for override in overrides}
    model = _model(config, spec, typed)
    plan = Plan.checked(
        {key: config[key] for key in _PLAIN_KEYS}
        | {"data": _data(config["data"], spec), "model": model.model_dump(mode="json")}
        | {"stages": resolve_stages(config, typed, spec, model), "runtime": runtime, "overrides": overrides}
    )
    _check_batch_sizes(plan, typed)
    unused = [key for key in model.supervised_keys if f"model.{key}" in typed]
    if unused and all(stage.objective.name == "rl" for stage in plan.stages.values()):
        raise UserError(
            f"model.{unused[0]} does not apply to objective=rl. It works with objective=supervised or mixed."
        )
    if spec.check:
        spec.check(plan)
    return plan


def _check_batch_sizes(plan: Plan, typed: set[str]) -> None:
    parts = plan.trainer.processes * plan.trainer.accumulate
    for name, stage in plan.stages.items():
        if (size := stage.batch_size or plan.trainer.batch_size) < parts:
            owner = f"stages.{name}" if stage.batch_size else "trainer"
            raise UserError(f"{owner}.batch_size={size} cannot be split over {parts} devices and parts.")
    # Beside stages whose sizes were all typed, or that have no steps, it is meant for evaluation.
    keys = [f"stages.{name}.batch_size" for name, stage in plan.stages.items() if not stage.is_empty]
    if "trainer.batch_size" in typed and set(keys) - typed and all(stage.batch_size for stage in plan.stages.values()):
        raise UserError(
            f"trainer.batch_size would not reach training: every stage has its own. Set {' and '.join(keys)}."
        )


def _data(values: Config, spec: TaskSpec) -> Config:
    data = spec.data_settings({key: value for key, value in values.items() if key != "size"}).model_dump(mode="json")
    if data["name"] == "files" and not data["train"]:
        raise UserError("data=files needs data.train=FILE, and takes data.validation=FILE and data.test=FILE.")
    return data


def _model(config: Config, spec: TaskSpec, typed: set[str]) -> ModelSettings:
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
    model, saved = spec.model_settings(values), spec.model_settings(folder.model_settings())
    for key, value in ({"name": saved.name} | saved.encoding()).items():
        if (found := model.model_dump(mode="json")[key]) != value and key not in model.left_open():
            raise UserError(f"init_from={config['init_from']} has model.{key}={value}, but this run has {found}.")
    return model
