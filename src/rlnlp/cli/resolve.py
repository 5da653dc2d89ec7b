"""From a composed config to a plan. Every refusal is made here or in `recipe`, before any data loads."""

from pathlib import Path

from rlnlp.cli.recipe import METHOD_GROUPS, Config, resolve_stages
from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import ModelSettings, Plan, Runtime
from rlnlp.tasks import find_task
from rlnlp.training.spec import TaskSpec

_RUNTIME_KEYS = ("cache_dir", "log_every", "checkpoint_minutes", "share_stages", "wandb", "diagnostics")
_OTHER_KEYS = ("task", "seed", "init_from", "size", "data", "model", "stages", "trainer", "limit")


def resolve(config: Config, overrides: list[str]) -> Plan:
    if unknown := config.keys() - {*_RUNTIME_KEYS, *_OTHER_KEYS, *METHOD_GROUPS}:
        raise UserError(f"{', '.join(sorted(unknown))} is not a setting here.")
    spec = find_task(config["task"])
    runtime = Runtime.checked({"directory": str(Path.cwd())} | {key: config[key] for key in _RUNTIME_KEYS})
    typed = {override.partition("=")[0].lstrip("+") for override in overrides}
    model = _model(config, spec, typed)
    plan = Plan.checked(
        {key: config[key] for key in ("task", "seed", "init_from", "trainer", "limit")}
        | {"data": _data(config["data"], spec), "model": model.model_dump(mode="json")}
        | {"stages": resolve_stages(config, typed, spec, model), "runtime": runtime, "overrides": overrides}
    )
    parts = plan.trainer.processes * plan.trainer.accumulate
    for name, stage in plan.stages.items():
        if (size := stage.batch_size or plan.trainer.batch_size) < parts:
            owner = f"stages.{name}" if stage.batch_size else "trainer"
            raise UserError(f"{owner}.batch_size={size} cannot be split over {parts} devices and parts.")
    unused = [key for key in model.supervised_keys if f"model.{key}" in typed]
    if unused and all(stage.objective.name == "rl" for stage in plan.stages.values()):
        raise UserError(
            f"model.{unused[0]} does not apply to objective=rl. It works with objective=supervised or mixed."
        )
    if spec.check:
        spec.check(plan)
    return plan


def _data(values: Config, spec: TaskSpec) -> Config:
    data = spec.data_settings({key: value for key, value in values.items() if key != "size"}).model_dump(mode="json")
    if data["name"] == "files" and not data["train"]:
        raise UserError("data=files needs data.train=FILE, and takes data.validation=FILE and data.test=FILE.")
    return data


def _model(config: Config, spec: TaskSpec, typed: set[str]) -> ModelSettings:
    values = {key: value for key, value in config["model"].items() if key != "sizes"}
    if not config["init_from"]:
        return spec.model_settings(values)
    source = RunFolder.open(str(config["init_from"])).plan()
    if source.task != spec.name:
        raise UserError(f"init_from={config['init_from']} was trained for task={source.task}, not task={spec.name}.")
    if not typed & {"model", "size", "experiment"}:
        # The saved weights bring their architecture with them.
        values = source.model | {key: value for key, value in values.items() if f"model.{key}" in typed}
    model, saved = spec.model_settings(values), spec.model_settings(source.model)
    for key, value in ({"name": saved.name} | saved.encoding()).items():
        if (found := model.model_dump(mode="json")[key]) != value:
            raise UserError(f"init_from={config['init_from']} has model.{key}={value}, but this run has {found}.")
    return model
