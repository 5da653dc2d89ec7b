"""The whole grid of task, model, objective, estimator, baseline and reward."""

import re
from importlib.resources import files

import pytest
from grid import GROUPS, MODELS, PAGE, REWARDS, current_page, every_choice, outcome

from rlnlp.cli import main
from rlnlp.cli.composing import plans_for
from rlnlp.tasks import TASKS, find_task
from rlnlp.training.methods import build_method


def suggested(refusal):
    """Each (group, choice) that a refusal offers."""
    offers = re.findall(r"(\w+)=(\w+)", refusal.partition("It works with")[2])
    listed = re.search(r"Choose from: ([\w, ]+?)(, or your|\.)", refusal)
    return offers + [(refusal.partition("=")[0], name) for name in (listed[1].split(", ") if listed else [])]


@pytest.mark.parametrize(("task", "model"), MODELS)
def test_every_combination_is_honoured_or_refused_with_a_way_out(task, model):
    foreign = [name for name in REWARDS if name not in find_task(task).rewards]
    grid = {
        tuple(choices.items()): outcome(task, model, **choices)
        for choices in every_choice(*GROUPS)
        if choices["reward"] not in foreign[1:]  # one other task's reward stands for them all
    }
    stages = {}
    for choices, found in grid.items():
        if isinstance(found, str):
            assert suggested(found), found
            # Taking any suggestion, and the first of each that follows, ends in a plan.
            for offer in suggested(found):
                mended = dict(choices)
                for _ in range(2 * len(GROUPS)):
                    mended |= [offer]
                    if not isinstance(then := grid[tuple(mended.items())], str):
                        break
                    offer = suggested(then)[0]
                assert not isinstance(then, str), (choices, found, then)
            continue
        last = list(found.stages.values())[-1]
        for group, name in choices:
            if name and group == "reward":
                assert last.reward.weights == {name: 1}, choices
            elif name:
                assert getattr(getattr(last, group), "name", "none") == name, choices
        stages |= {stage.model_dump_json(exclude={"reward"}): stage for stage in found.stages.values()}
    assert len(stages) > 40
    for stage in stages.values():
        method = build_method(stage, feature_size=4)
        assert ("rl" in method.objective.terms) == (stage.reward is not None)


def test_joining_choices_equals_composing_them():
    choices = {"objective": "mixed", "estimator": "clipped", "baseline": "moving_average", "reward": "rouge2"}
    typed = ["task=refresh", "model=refresh", *(f"{group}={name}" for group, name in choices.items())]
    assert plans_for(typed) == [outcome("refresh", "refresh", **choices)]


def test_the_docs_tables_are_current():
    assert PAGE.read_text() == current_page(), "Run: python tests/grid.py"


def test_help_lists_every_choice_that_has_a_file(capsys):
    assert main(["--help"]) == 0
    shown = set(re.findall(r"\w+", capsys.readouterr().out))
    for group in ("task", "model", "data", *GROUPS):
        assert {path.name.removesuffix(".yaml") for path in (files("rlnlp.conf") / group).iterdir()} <= shown


@pytest.mark.parametrize("task", TASKS)
def test_a_spec_offers_the_rewards_that_its_task_has(task, tmp_path):
    spec = find_task(task)
    model = outcome(task, next(iter(spec.models))).model
    rewards = spec.task(model, tmp_path).rewards
    assert (next(iter(rewards)), set(rewards)) == (spec.rewards[0], set(spec.rewards))
