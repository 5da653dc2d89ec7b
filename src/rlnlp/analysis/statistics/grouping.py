"""Runs into settings, whose seeds may be pooled, and settings into blocks, within which they may be compared."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from rlnlp.analysis.records import Run, canonical, setting_text
from rlnlp.analysis.statistics.intervals import Estimate, estimate
from rlnlp.runs.identity import by_starting_setting

_SPLITS = {"val": "validation"}


class Scoring(NamedTuple):
    """What two scores must have in common to be comparable."""

    task: str
    metric: str
    data: str
    scorer: str
    demo: bool


@dataclass(eq=False)
class Setting:
    metric: str
    runs: list[Run]  # one per seed
    repeats: list[Run]  # further runs of those seeds, which are not counted
    choices: dict[str, str]
    resolved: dict[str, Any]
    label: str = ""
    differences: dict[str, str] = field(default_factory=dict)  # from the block's other settings, beyond the label

    @property
    def scores(self) -> dict[int | None, float]:
        return {run.seed: run.metrics[self.metric] for run in self.runs if self.metric in run.metrics}

    @property
    def observations(self) -> list[float]:
        """The scores, with those of the very same weights counted once."""
        scored = [run for run in self.runs if self.metric in run.metrics]
        return [score for _, score in dict.fromkeys((run.weights, run.metrics[self.metric]) for run in scored)]

    @property
    def is_flattered(self) -> bool:
        """Whether the split that is scored also picked the weights."""
        return any(run.picked_on == split_of(self.metric) for run in self.runs if run.finished)

    @property
    def missing(self) -> list[Run]:
        return [run for run in self.runs if self.metric not in run.metrics]

    @property
    def estimate(self) -> Estimate | None:
        return estimate(self.observations) if self.scores else None

    def resolved_values(self, choice: str) -> list[str]:
        """What a key such as `baseline` came to. A supervised stage counts only if no other stage has a value."""
        found = {key: value for key, value in self.resolved.items() if names_choice(key, choice)}
        if choice in found:
            return [setting_text(found[choice])]
        supervised = tuple(
            key.removesuffix("objective.name")
            for key, value in self.resolved.items()
            if key.endswith(".objective.name") and value == "supervised"
        )
        given = {key: value for key, value in found.items() if value is not None}
        values = [value for key, value in given.items() if not key.startswith(supervised)]
        # A reward has no name, only weighted parts.
        values += [key.rpartition(".")[2] for key in self.resolved if f".{choice}.weights." in key]
        return list(dict.fromkeys(map(setting_text, values or given.values() or found.values())))


@dataclass(eq=False)
class Block:
    scoring: Scoring
    settings: list[Setting]
    choices: dict[str, str]  # those that its settings share and other blocks do not


def varying(mappings: Sequence[Mapping[str, Any]]) -> list[str]:
    """The keys whose value is not the same in every mapping."""
    keys = dict.fromkeys(key for mapping in mappings for key in mapping)
    return [key for key in keys if any(each.get(key, ...) != mappings[0].get(key, ...) for each in mappings)]


def group_runs(runs: Sequence[Run], metric: str | None) -> list[Block]:
    runs = _with_own_starts(_with_settings(runs))
    scorings = _scorings(runs, metric)
    swept = varying([run.choices for run in runs])
    blocks = []
    for members in _group(runs, scorings.__getitem__):
        scoring = scorings[members[0]]
        settings = [_setting(each, scoring.metric) for each in _by_setting(members)]
        own = varying([setting.choices for setting in settings])
        _label(settings, own)
        shared = {key: value for key, value in settings[0].choices.items() if key in swept and key not in own}
        blocks.append(Block(scoring, settings, shared))
    if len(blocks) == 1:
        blocks[0].choices = {}
    return blocks


def _group[T](items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _nearest(run: Run, candidates: Iterable[Run]) -> Run | None:
    return max(candidates, key=lambda other: (other.choices == run.choices, other.source == run.source), default=None)


def _with_settings(runs: Sequence[Run]) -> list[Run]:
    """A job that never wrote its settings, or never saw the data that decides some, takes another seed's."""
    completed = []
    for run in runs:
        if run.settings is None or not run.fingerprints:
            twins = [other for other in runs if _could_become(run, other)]
            if twin := _nearest(run, [other for other in twins if other.fingerprints] or twins):
                run = replace(run, settings=twin.settings)
        completed.append(run)
    return completed


def _with_own_starts(runs: Sequence[Run]) -> list[Run]:
    """Where each seed has a warm start of its own, those weights are part of the seed, and not of the setting."""
    own = set()
    for starters in _group(runs, lambda run: run.identity.get("starting weights")):
        if len({run.seed for run in starters}) == 1:
            own.update(starters)
    return [replace(run, result=by_starting_setting(run.result)) if run in own else run for run in runs]


def _could_become(run: Run, other: Run) -> bool:
    if run.settings is None:
        return bool(other.settings) and other.choices == run.choices
    still_open = {key: value for key, value in other.chosen.items() if run.settings.get(key) is None}
    return run.settings | still_open == other.settings


def _scorings(runs: Sequence[Run], metric: str | None) -> dict[Run, Scoring]:
    """A run with no score joins a finished one that was asked for the same data, so it shows beside its setting."""
    anchors = {run: _scoring(run, metric) for run in runs if run.finished}
    joined = {}
    # Where nothing finished, the run that got furthest stands for the others.
    unfinished = [run for run in runs if not run.finished]
    for run in sorted(unfinished, key=lambda run: (not run.fingerprints, not run.settings)):
        peers = [other for other, scoring in anchors.items() if _same_data(run, other, split_of(scoring.metric))]
        if peer := _nearest(run, [other for other in peers if other.settings == run.settings] or peers):
            joined[run] = anchors[peer]
        else:
            anchors[run] = _scoring(run, metric)
    return anchors | joined


def _scoring(run: Run, metric: str | None) -> Scoring:
    metric = metric or run.result.get("headline") or "score"
    vocabulary = {"vocabulary": run.vocabulary} if is_per_token(metric) else {}
    return Scoring(
        task=run.result.get("task") or (run.settings or run.choices).get("task") or "unknown task",
        metric=metric,
        data=run.fingerprints.get(split_of(metric)) or canonical(_data_keys(run.settings or run.choices)),
        scorer=canonical((run.result.get("scorer") or {}) | vocabulary),
        demo=bool(run.result.get("demo")),
    )


def split_of(metric: str) -> str:
    prefix = metric.partition("/")[0]
    return _SPLITS.get(prefix, prefix)


def is_per_token(metric: str) -> bool:
    return metric.endswith(("perplexity", "fluency"))


def _data_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key in ("task", "data") or key.startswith("data.")}


def _same_data(run: Run, other: Run, split: str) -> bool:
    if split in run.fingerprints and split in other.fingerprints:
        same_task = run.result.get("task") == other.result.get("task")
        return same_task and run.fingerprints[split] == other.fingerprints[split]
    if run.settings and other.settings:
        return _data_keys(run.settings) == _data_keys(other.settings)
    return _data_keys(run.choices) == _data_keys(other.choices)


def _by_setting(runs: Sequence[Run]) -> list[list[Run]]:
    """Equal settings are not enough: data, code or starting weights may have changed under the same name."""
    groups = []
    for alike in _group(runs, lambda run: canonical(run.settings or [run.choices])):
        groups += _group(alike, {run: canonical(_full_identity(run, alike)) for run in alike}.__getitem__)
    return groups


def _full_identity(run: Run, alike: Sequence[Run]) -> dict[str, str]:
    """An unfinished run may not have met all of its inputs yet. It joins the nearest run that it agrees with so far."""
    if run.finished:
        return run.identity
    fuller = [other for other in alike if other.identity and run.identity.items() <= other.identity.items()]
    return (_nearest(run, [other for other in fuller if other.finished] or fuller) or run).identity


def _setting(runs: Sequence[Run], metric: str) -> Setting:
    counted, repeats = [], []
    for attempts in _group(runs, lambda run: run.seed):
        # A rerun may make up for a crash, but not for a divergence: that would be choosing the better result.
        first, *others = sorted(attempts, key=lambda run: (run.outcome(metric) != "diverged", not run.finished))
        counted.append(first)
        repeats += others
    counted.sort(key=lambda run: (run.seed is None, run.seed))
    choices = {key: value for run in reversed(runs) for key, value in run.choices.items()}
    identity = max((run.identity for run in runs), key=len)
    resolved = (runs[0].settings or {}) | {name: sha[:12] for name, sha in identity.items()}
    return Setting(metric, counted, repeats, choices, resolved)


def _label(settings: Sequence[Setting], swept: Sequence[str]) -> None:
    """Name settings by the swept keys, and by resolved ones where the typed overrides do not tell them apart."""
    shown: dict[Setting, list[str]] = {}
    for namesakes in _group(settings, lambda setting: tuple(setting.choices.get(key) for key in swept)):
        extra = varying([setting.resolved for setting in namesakes])
        for setting in namesakes:
            used = [key for key in swept if not _was_left_out(key, setting, settings)]
            parts = [f"{key}={setting.choices.get(key, f'({_value(setting, key)})')}" for key in used]
            parts += [f"{key}={setting_text(setting.resolved.get(key, '(unset)'))}" for key in extra]
            typed = " ".join(f"{key}={value}" for key, value in setting.choices.items() if "." not in key)
            setting.label = " ".join(parts) or typed or "defaults"
            shown[setting] = extra
    known = [setting for setting in settings if setting.runs[0].settings]
    for key in _differing(known):
        if not any(_repeats_choice(key, choice, known) for choice in swept):
            for setting in known:
                if key in setting.resolved and key not in shown[setting]:
                    setting.differences[key] = setting_text(setting.resolved[key])


def _was_left_out(key: str, setting: Setting, settings: Sequence[Setting]) -> bool:
    """Whether only other jobs of its sweep could use the key, as a supervised control uses no baseline."""
    siblings = [other for other in settings if other.runs[0].source == setting.runs[0].source]
    has_value = key in setting.choices or set(setting.resolved_values(key)) - {"null"}
    return not has_value and any(key in other.choices for other in siblings)


def _value(setting: Setting, choice: str) -> str:
    """As typed or else as resolved, which an experiment can make something other than the task's default."""
    return setting.choices.get(choice, "+".join(setting.resolved_values(choice)) or "not typed")


def _differing(settings: Sequence[Setting]) -> list[str]:
    """A run that failed before reading its data has no fingerprints, which is no difference."""
    read_data = [setting.resolved for setting in settings if any(run.fingerprints for run in setting.runs)]
    keys = varying([setting.runs[0].settings or {} for setting in settings]) + varying(read_data)
    return [key for key in dict.fromkeys(keys) if any(each.resolved.get(key) is not None for each in settings)]


def _repeats_choice(key: str, choice: str, settings: Sequence[Setting]) -> bool:
    """Whether a resolved key says only what the label does, as `stages.main.baseline.name` for `baseline`."""
    return names_choice(key, choice) and all(
        setting_text(setting.resolved.get(key)) == _value(setting, choice) for setting in settings
    )


def names_choice(key: str, choice: str) -> bool:
    return f".{key}".endswith((f".{choice}", f".{choice}.name"))
