"""Compares each setting with its reference, and states the verdict in words."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rlnlp.analysis.statistics.grouping import Block, Setting
from rlnlp.analysis.statistics.intervals import SEEDS_FOR_A_CLAIM, Estimate, Evidence, paired_difference
from rlnlp.errors import UserError


@dataclass(frozen=True)
class Comparison:
    """A setting's paired difference from its reference. It is `firm` if the report makes a claim."""

    reference: Setting
    difference: Estimate | None  # over the seeds that have a score on both sides
    verdict: str
    firm: bool = False


def compare(blocks: Sequence[Block], reference: str | None) -> dict[Setting, Comparison]:
    """Compare every setting that is not a reference. The correction counts the comparisons of all blocks together."""
    chosen = {block: _references(block, reference) for block in blocks}
    if not any(chosen.values()):
        labels = dict.fromkeys(setting.label for block in blocks for setting in block.settings)
        raise UserError(f"No setting matches the reference {reference!r}. The settings are: {'; '.join(labels)}.")
    pairs: dict[Setting, Setting] = {}
    for block in blocks:
        references = chosen[block] or block.settings[:1]
        pairs |= {setting: _closest(setting, references) for setting in block.settings if setting not in references}
    return {setting: _compare(setting, other, len(pairs)) for setting, other in pairs.items()}


def _references(block: Block, reference: str | None) -> list[Setting]:
    if reference is None:
        return block.settings[:1]
    if named := [setting for setting in block.settings if setting.label == reference]:
        return named
    terms = [term.partition("=") for term in reference.split()]
    if not terms or not all(key and equals for key, equals, _ in terms):
        raise UserError(f"The reference must look like baseline=none, but it is {reference!r}.")
    return [setting for setting in block.settings if all(_has(setting, key, value) for key, _, value in terms)]


def _has(setting: Setting, key: str, value: str) -> bool:
    if key in setting.choices:
        return _same_value(setting.choices[key], value)
    found = setting.resolved_values(key)
    return bool(found) and all(_same_value(each, value) for each in found)


def _same_value(first: str, second: str) -> bool:
    try:
        return float(first) == float(second)
    except ValueError:
        return first == second


def _closest(setting: Setting, references: Sequence[Setting]) -> Setting:
    """The most similar reference. In a sweep over models and baselines, that is the one with the same model."""

    def agreement(other: Setting) -> tuple[int, int]:
        return (
            sum(other.choices.get(key) == value for key, value in setting.choices.items()),
            sum(other.resolved.get(key) == value for key, value in setting.resolved.items()),
        )

    return max(references, key=agreement)


def _compare(setting: Setting, reference: Setting, comparisons: int) -> Comparison:
    ours, theirs = setting.scores, reference.scores
    seeds = [seed for seed in ours if seed in theirs]
    sides = {"here": setting, "in the reference": reference}
    objections = [f"{_describe_missing(side)} {where}" for where, side in sides.items() if side.missing]
    if not seeds:
        return Comparison(reference, None, "no verdict: " + ("; ".join(objections) or "no seed in common"))
    seeds, paired = _independent(seeds, setting, reference), len(seeds)
    difference, evidence = paired_difference([ours[s] for s in seeds], [theirs[s] for s in seeds], comparisons)
    if len(seeds) == 1 < paired:
        objections.append(f"the {paired} seeds change nothing, so they are one observation")
    if setting.has_selection_bias != reference.has_selection_bias:
        biased = "this setting" if setting.has_selection_bias else "the reference"
        objections.append(f"only {biased} picked its weights on this split")
    if objections:
        # Survivorship or selection would bias the difference, so it gets no interval and no claim.
        bare = Estimate(difference.mean, None, len(seeds))
        return Comparison(reference, bare, "no verdict: " + "; ".join(objections))
    return Comparison(reference, difference, _verdict(difference, evidence), firm=evidence is Evidence.FIRM)


def _independent(seeds: Sequence[int | None], *sides: Setting) -> list[int | None]:
    """Keep one seed from each group of seeds that gave the same weights and score on both sides."""
    runs = [{run.seed: (run.weights, run.metrics.get(side.metric)) for run in side.runs} for side in sides]
    return list({tuple(side[seed] for side in runs): seed for seed in seeds}.values())


def _describe_missing(setting: Setting) -> str:
    """Describe the seeds that have no score, as in `1 seed diverged, 2 seeds not started`."""
    counts = Counter(run.outcome(setting.metric) for run in setting.missing)
    return ", ".join(f"{count} seed{'s' * (count > 1)} {outcome}" for outcome, count in counts.items())


def _verdict(difference: Estimate, evidence: Evidence) -> str:
    direction = "higher" if difference.mean > 0 else "lower"
    if evidence is Evidence.ONE_SEED:
        return "no verdict from one paired seed"
    if evidence is Evidence.NONE:
        return f"no detectable difference ({difference.count} paired seeds)"
    if evidence is Evidence.FIRM:
        return f"{direction} ({difference.count} paired seeds)"
    if difference.count < SEEDS_FOR_A_CLAIM:
        return f"tentatively {direction}: a claim needs {SEEDS_FOR_A_CLAIM} paired seeds, not {difference.count}"
    return f"tentatively {direction}: the same difference on all {difference.count} seeds"
