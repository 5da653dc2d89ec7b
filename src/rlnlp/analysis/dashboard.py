"""The `dashboard` command, which saves a W&B workspace for one sweep."""

import re
from collections.abc import Sequence
from pathlib import Path

import wandb
import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as views

from rlnlp.analysis import metrics
from rlnlp.analysis.account import has_credentials
from rlnlp.analysis.records import Run, canonical, load_runs
from rlnlp.analysis.statistics.grouping import names_choice, varying
from rlnlp.errors import UserError
from rlnlp.runs.scores import with_reading
from rlnlp.runs.sweep import SweepFolder

_SECTIONS = {
    "Quality": ("val/",),
    "Reward": ("train/reward", "train/baseline", "train/advantage", "train/zero_advantage", "train/entropy"),
    "Gradient health": (
        "train/gradient_norm",
        "gradient/",
        "train/loss/",
        "train/weight/",
        "train/clipped",
        "train/prefix",
        "train/learning_rate",
    ),
    "Speed": ("train/examples_per_second", "seconds"),
}


def save_dashboard(sweep: Path) -> str:
    """Save a new view in the sweep's W&B project, and return its address."""
    runs = load_runs([SweepFolder.open(sweep).path])
    tracked = [run.result["wandb"] for run in runs if run.result.get("wandb")]
    if not tracked:
        raise UserError(f"No job in {sweep} was logged to W&B. Run the sweep with logger=wandb.")
    projects = {each["project"] for each in tracked}
    entities = {each.get("entity") for each in tracked} - {None, ""}
    if len(projects) > 1 or len(entities) > 1:
        raise UserError(f"The jobs in {sweep} were logged to several W&B projects, and a workspace shows only one.")
    try:
        _log_in()
        # A job that logged offline does not know its entity; `wandb sync` sends it to the default one.
        entity = entities.pop() if entities else _default_entity()
        groups = list(dict.fromkeys(each["group"] for each in tracked))
        return str(build_workspace(runs, entity, projects.pop(), groups).save().url)
    except UserError:
        raise
    except Exception as error:  # the client's transport errors have no common base class
        hint = "If the jobs logged offline, upload them first with `wandb sync`."
        raise UserError(f"W&B did not save the workspace: {str(error).rstrip('.')}. {hint}") from error


def _log_in() -> None:
    # wandb.Api(), which saving uses, would prompt when it finds no credentials.
    if not has_credentials():
        raise UserError(
            "Saving a dashboard needs a W&B account. Run `wandb login` or set WANDB_API_KEY, "
            "and make sure that WANDB_MODE is not offline or disabled."
        )


def _default_entity() -> str:
    api = wandb.Api()
    if entity := api.settings["entity"] or api.default_entity:
        return str(entity)
    raise UserError("Your W&B account has no default entity. Set WANDB_ENTITY to your user or team name.")


def build_workspace(runs: Sequence[Run], entity: str, project: str, groups: list[str]) -> views.Workspace:
    """Build the workspace without saving it. This needs neither credentials nor a network."""
    logged = list(dict.fromkeys(name for run in runs for name in metrics.names(run.logged_metrics(), "")))
    contents: dict[str, list] = {
        title: [_line(name) for prefix in prefixes for name in logged if name.startswith(prefix)]
        for title, prefixes in _SECTIONS.items()
    }
    headlines = dict.fromkeys(run.result["headline"] for run in runs if run.result.get("headline"))
    contents["Quality"][:0] = [
        panels.BarPlot(title=f"Final {with_reading(name)}", metrics=[name]) for name in headlines
    ]
    contents["Samples"] = [panels.WeavePanelSummaryTable(table_name="samples")]
    demo = " (demo data)" if any(run.result.get("demo") for run in runs) else ""
    return views.Workspace(
        entity=entity,
        project=project,
        name=re.sub(r"[^\w .,:/-]", "_", groups[0]) + demo,  # the library takes any symbol, even =, for an emoji
        sections=[views.Section(name=title, panels=each, is_open=True) for title, each in contents.items() if each],
        settings=views.WorkspaceSettings(x_axis="step", smoothing_type="none", max_runs=max(10, min(len(runs), 100))),
        runset_settings=views.RunsetSettings(
            filters=f"Metric('Group') in [{', '.join(map(_literal, groups))}]",
            groupby=[views.Config(_config_path(key, runs)) for key in _grouping_keys(runs)],
        ),
    )


def _config_path(key: str, runs: Sequence[Run]) -> str:
    """W&B keeps each top-level entry of a config under `value`. Format 1 logged every dotted key at the top level."""
    first, dot, rest = key.partition(".")
    is_flat = any(run.result.get("format") == 1 for run in runs)
    return f"{key}.value" if is_flat else f"{first}.value{dot}{rest}"


def _literal(text: str) -> str:
    """Quote text for a filter.

    Every symbol is escaped, because the library rewrites operators even inside quotes and escapes nothing itself.
    """
    return "'" + "".join(each if each.isalnum() else f"\\U{ord(each):08x}" for each in text) + "'"


def _line(name: str) -> panels.LinePlot:
    return panels.LinePlot(
        title=with_reading(name), x="step", y=[name], groupby_aggfunc="mean", groupby_rangefunc="minmax"
    )


def _grouping_keys(runs: Sequence[Run]) -> list[str]:
    """Enough config keys to tell all the settings apart. The keys that the user swept over are tried first."""
    settings = [run.settings for run in runs if run.settings]
    swept = varying([run.choices for run in runs])
    chosen: list[str] = []
    groups = 1
    for key in sorted(varying(settings), key=lambda key: not any(names_choice(key, choice) for choice in swept)):
        found = len({canonical([each.get(name) for name in [*chosen, key]]) for each in settings})
        if found > groups:
            chosen.append(key)
            groups = found
    return chosen
