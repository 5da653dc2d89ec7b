"""The whole grid of task, model, objective, estimator, baseline and reward."""

import re
from itertools import cycle
from pathlib import Path

import pytest
from grid import GROUPS, MODELS, PAGE, REWARDS, current_page, every_choice, outcome
from running import metrics_over, module_for, open_session

from rlnlp.cli import main
from rlnlp.config.composing import CONFIG_DIR, plans_for
from rlnlp.config.registry import TASKS, find_task
from rlnlp.jobs.methods import build_method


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


TINY_MODELS = {
    "dcnplus": "task=dcnplus model.hidden=4 model.pool=2 model.decoder_steps=2",
    "mnemonic_reader": "task=mnemonic_reader model.hidden=4 model.blocks=1",
    "refresh": "task=refresh model.hidden=4",
    "extract_scorer": "task=refresh model.hidden=4",
    "lstm": "task=babi",
    "seq2seq": "task=dialogue model.hidden=8 model.max_reply_tokens=3 model.last_turns=2",
}


@pytest.mark.parametrize("model", TINY_MODELS)
def test_every_accepted_method_takes_a_step(model, tmp_path):
    """On one model for each kind of policy. The task's rewards take turns."""
    few = ["data.train_examples=8", "data.validation_examples=2", "trainer.accelerator=cpu"]
    session = open_session(tmp_path, *TINY_MODELS[model].split(), f"model={model}", *few)
    plan, rewards, stages = session.plan, cycle(session.spec.rewards), {}
    for choices in every_choice("objective", "estimator", "baseline"):
        if all(choices.values()) or not choices["baseline"]:
            found = outcome(plan.task, model, **choices, reward=next(rewards) if choices["estimator"] else None)
            for name, stage in {} if isinstance(found, str) else found.stages.items():
                stages[name, stage.objective, stage.estimator, stage.baseline and stage.baseline.name] = stage
    assert len(stages) > 45
    for (name, *_), stage in stages.items():
        session.plan = plan.model_copy(update={"stages": {name: stage.model_copy(update={"batch_size": 2})}})
        if plan.task == "dialogue":
            session.network.backward_trained.fill_(True)
        assert all(values.isfinite().all() for values in metrics_over(module_for(session, name), 1).values()), stage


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
        assert {path.name.removesuffix(".yaml") for path in Path(CONFIG_DIR, group).iterdir()} <= shown


@pytest.mark.parametrize("task", TASKS)
def test_a_spec_offers_the_rewards_that_its_task_has(task, tmp_path):
    spec = find_task(task)
    model = outcome(task, next(iter(spec.models))).model
    rewards = spec.task(model, tmp_path).rewards
    assert (next(iter(rewards)), set(rewards)) == (spec.rewards[0], set(spec.rewards))
