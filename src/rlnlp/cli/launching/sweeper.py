"""Takes the place of Hydra's basic sweeper, so that every launcher gets the jobs as they were resolved together."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, override

from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf

from rlnlp.cli.launching import slurm
from rlnlp.cli.launching.jobs import run_in_sweep
from rlnlp.cli.terminal import say
from rlnlp.config.composing import expand, plain_errors, plan_from, recorded_sweep
from rlnlp.config.grid import Overrides, Point, resolve_together
from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import Plan
from rlnlp.runs.sweep import Job, SweepFolder


class GridSweeper(Sweeper):
    """Lists the jobs in the sweep folder before any starts, so that `resume` and `report` know of every one."""

    on_created: Callable[[], None]  # called once the folder lists the jobs

    def __init__(self, max_batch_size: int | None, params: Any = None) -> None:
        self.max_batch_size = max_batch_size

    @override
    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.master, self.loader = config, hydra_context.config_loader
        self.launcher_for = partial(Plugins.instance().instantiate_launcher, hydra_context, task_function)

    @override
    def sweep(self, arguments: list[str]) -> None:
        points = resolve_together(expand(recorded_sweep(self.master) + arguments), self._compose, _resolve)
        for point in points.values():
            if isinstance(point.outcome, Plan):
                check_nodes(point.config)
        on_slurm = slurm.is_launcher(self.master)
        groups = _by_resources(points) if on_slurm else [list(points)]
        folder = SweepFolder(Path(self.master.hydra.sweep.dir).absolute())
        order = [job for group in groups for job in group]
        runs = {job: RunFolder(folder.path / str(number)) for number, job in enumerate(order)}
        folder.create([Job(run, list(job)) for job, run in runs.items()])
        OmegaConf.save(self.master, folder.path / "multirun.yaml")
        self.on_created()
        _announce(points)
        launches: list[Callable[[], None]] = []
        for group in groups:
            if on_slurm and isinstance(points[group[0]].outcome, UserError):  # they need no place in the queue
                for job in group:
                    run_in_sweep(Job(runs[job], list(job)), partial(_resolve, points[job].config, list(job)))
            else:
                config = points[group[0]].config if on_slurm else self.master
                launches.append(partial(self._launch, group, order.index(group[0]), config))
        if on_slurm:
            slurm.submit_together(launches)
        else:
            launches[0]()

    def _compose(self, overrides: list[str]) -> DictConfig:
        with plain_errors():
            return self.loader.load_sweep_config(self.master, overrides)

    def _launch(self, jobs: list[Overrides], first: int, config: DictConfig) -> None:
        launcher, size = self.launcher_for(config), self.max_batch_size or len(jobs)
        for start in range(0, len(jobs), size):
            for result in launcher.launch(jobs[start : start + size], first + start):
                _ = result.return_value  # raises whatever the job did


def use_grid_sweeper(config: DictConfig, on_created: Callable[[], None]) -> None:
    GridSweeper.on_created = staticmethod(on_created)
    # Plugins.register would only take a sweeper from the package hydra_plugins, which every Hydra program imports.
    Plugins.instance().class_name_to_class[config.hydra.sweeper._target_] = GridSweeper


def _resolve(config: DictConfig, overrides: list[str]) -> Plan:
    return plan_from(OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]), overrides)


def _resources(point: Point) -> str | None:
    return OmegaConf.to_yaml(point.config.hydra.launcher, resolve=True) if isinstance(point.outcome, Plan) else None


def _by_resources(points: dict[Overrides, Point]) -> list[list[Overrides]]:
    """The jobs of one Slurm array all get the same resources."""
    groups: dict[str | None, list[Overrides]] = {}
    for job, point in points.items():
        groups.setdefault(_resources(point), []).append(job)
    return list(groups.values())


def check_nodes(config: DictConfig) -> None:
    if config.trainer.num_nodes != 1 and config.hydra.launcher.get("nodes") != config.trainer.num_nodes:
        raise UserError("A sweep with trainer.num_nodes needs hydra/launcher=submitit_slurm to start its nodes.")


def _announce(points: dict[Overrides, Point]) -> None:
    if unused := dict.fromkeys(override.partition("=")[0] for point in points.values() for override in point.unused):
        say(f"Note: only some jobs use {', '.join(unused)}. Without duplicates, the sweep has {len(points)} jobs.")
    refusals = [str(point.outcome) for point in points.values() if isinstance(point.outcome, UserError)]
    for refusal in dict.fromkeys(refusals):
        say(f"Note: {refusals.count(refusal)} of {len(points)} jobs will be refused: {refusal}")
