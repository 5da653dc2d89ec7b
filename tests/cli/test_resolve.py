"""From what a user types to a plan, through the real configs."""

import pytest

from rlnlp.config.composing import plans_for
from rlnlp.errors import UserError


def plan_of(text):
    (plan,) = plans_for(text.split())
    return plan


def method_of(text):
    stage = plan_of(text).stages["main"]
    return (
        stage.objective.name,
        stage.estimator and (stage.estimator.name, stage.estimator.samples),
        stage.baseline and stage.baseline.name,
        stage.reward and stage.reward.weights,
    )


@pytest.mark.parametrize(
    ("typed", "method"),
    [
        ("task=dcnplus", ("uncertainty", ("sampled", 1), "self_critical", {"f1": 1})),
        ("task=dcnplus estimator=exact", ("uncertainty", ("exact", None), None, {"f1": 1})),
        ("task=dcnplus baseline=leave_one_out", ("uncertainty", ("sampled", 4), "leave_one_out", {"f1": 1})),
        ("task=dcnplus baseline=none estimator.samples=3", ("uncertainty", ("sampled", 3), "none", {"f1": 1})),
        ("task=dcnplus reward=exact_match objective=rl", ("rl", ("sampled", 1), "self_critical", {"exact_match": 1})),
        ("task=dcnplus objective.rl_weight=0.9", ("mixed", ("sampled", 1), "self_critical", {"f1": 1})),
        ("task=dcnplus objective=supervised", ("supervised", None, None, None)),
        ("task=dcnplus reward.function=mine.py:f", ("uncertainty", ("sampled", 1), "self_critical", {})),
        (
            "task=dcnplus reward=f1 +reward.weights.exact_match=0.5",
            ("uncertainty", ("sampled", 1), "self_critical", {"f1": 1, "exact_match": 0.5}),
        ),
        ("experiment=squad_cpu", ("mixed", ("exact", None), None, {"f1": 1})),
        ("experiment=squad_cpu objective=supervised", ("supervised", None, None, None)),
        (
            "experiment=squad_cpu objective=uncertainty baseline=none",
            ("uncertainty", ("sampled", 1), "none", {"f1": 1}),
        ),
        ("experiment=squad_cpu estimator.samples=2", ("mixed", ("sampled", 2), "self_critical", {"f1": 1})),
        ("experiment=squad_cpu stages.main.epochs=1", ("mixed", ("exact", None), None, {"f1": 1})),
        ("task=refresh reward=rouge2", ("rl", ("candidates", None), None, {"rouge2": 1})),
        ("task=refresh estimator.samples=1", ("rl", ("sampled", 1), "self_critical", {"rouge": 1})),
        ("task=refresh", ("rl", ("candidates", None), None, {"rouge": 1})),
        ("task=refresh baseline=none", ("rl", ("sampled", 1), "none", {"rouge": 1})),
        ("task=refresh estimator=sampled", ("rl", ("sampled", 4), "leave_one_out", {"rouge": 1})),
        ("task=refresh model=extract_scorer", ("rl", ("exact", None), None, {"rouge": 1})),
        ("task=babi", ("supervised", None, None, None)),
        ("task=babi baseline=none", ("rl", ("sampled", 1), "none", {"accuracy": 1})),
        ("task=babi estimator=exact", ("rl", ("exact", None), None, {"accuracy": 1})),
    ],
)
def test_defaults_give_way_to_choices(typed, method):
    assert method_of(typed) == method


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("seed=1", "dcnplus"),
        ("task=dcn", "There is no task=dcn. .*Choose from: .*dcnplus"),
        ("task=dcnplus baseline=greedy", "Choose from: .*self_critical"),
        ("task=dcnplus estimator=exact baseline=learned", "works with estimator=sampled"),
        ("task=dcnplus estimator=exact estimator.samples=4", "works with estimator=sampled"),
        ("task=dcnplus baseline=leave_one_out estimator.samples=1", "samples=2 or more.*self_critical"),
        ("task=dcnplus objective=supervised baseline=none", "baseline=none does not apply.*mixed"),
        ("task=dcnplus objective=supervised reward=f1", "reward=f1 does not apply"),
        ("task=dcnplus objective=rl objective.rl_weight=0.5", "works with objective=mixed"),
        ("task=dcnplus baseline=learned stages.warm_start.steps=5 stages.main.steps=0", "would be ignored"),
        ("task=dcnplus reward=accuracy", "Choose from: f1, exact_match"),
        ("task=dcnplus model=lstm", "Choose from: dcnplus, dcn"),
        ("task=dcnplus estimator=candidates", "Choose from: sampled, exact"),
        ("task=refresh estimator=candidates baseline=none", "works with estimator=sampled"),
        ("task=refresh baseline=none estimator.k=3", "works with estimator=candidates"),
        ("task=refresh model.labels=individual", "works with objective=supervised"),
        ("task=dcnplus objective=mixed stages.warm_start.steps=5 stages.main.steps=0", "objective=mixed would be"),
        ("task=dcnplus baseline=none +baseline.decay=0.5", "works with baseline=moving_average"),
        ("task=dcnplus data=babi", "Choose from: demo, squad, .*files"),
        ("task=dcnplus objective=supervised reward=mine.py:f", "reward.function=mine.py:f does not apply"),
        ("task=dcnplus objective.entropy=0.1 stages.warm_start.steps=5 stages.main.steps=0", "entropy=0.1 would be"),
        ("task=dcnplus objective=supervised reward.function_weight=2", "function_weight=2 does not apply"),
        ("task=dcnplus objective.handover=2", "not a setting of task=dcnplus"),
        ("task=dcnplus stages.warm_start.learning_rate=0.1", "Set stages.warm_start.epochs too"),
        ("task=dialogue objective.handover=2 stages.mutual_information.steps=0", "works with objective=mixer"),
        ("task=transformer_qa stages.warm_start.epochs=0 stages.main.epochs=0 baseline=none", "would be ignored"),
        ("task=babi stages.main.batch_size=4 trainer.accumulate=8", "stages.main.batch_size=4 cannot be split"),
        ("experiment=refresh_cpu model=pretrained", "sets model.widths.*task=refresh data=cnn_dailymail"),
        (
            "task=dialogue stages.forward.epochs=0 stages.backward.epochs=0 trainer.batch_size=4",
            "Set stages.mutual_information.batch_size and stages.simulation.batch_size",
        ),
        ("task=dcnplus data=files", "needs data.train"),
        ("task=dcnplus data.train=a.json", "Add data=files"),
        ("task=dcnplus size=huge", "small, paper"),
        ("task=dcnplus model.hiden=3", "model.hiden is not a setting"),
        ("task=dcnplus +model.hiden=3", "model.hiden is not a setting"),
        ("task=dcnplus +speed=3", "speed is not a setting"),
        ("task=dcnplus model.hidden=-3", "model.hidden=-3: .*greater than 0"),
        ("task=dcnplus seed=abc", "seed=abc"),
        ("task=dcnplus estimator.samples=0", "samples=0"),
        ("task=dcnplus model.pool=1", "model.pool=2 or more"),
        ("task=dcnplus init_from=nowhere", "nowhere is not a run folder"),
        ("task=dcnplus trainer.accumulate=64", "cannot be split"),
    ],
)
def test_a_choice_that_cannot_apply_is_refused(typed, message):
    with pytest.raises(UserError, match=f"(?s){message}"):
        plans_for(typed.split())


def test_real_data_brings_the_papers_size_and_a_smoke_test_does_not():
    assert plan_of("task=dcnplus data=squad").model["hidden"] == 200
    assert plan_of("task=dcnplus data=squad debug=smoke").model == plan_of("task=dcnplus").model


def test_a_warm_start_is_supervised_whatever_follows():
    stages = plan_of("task=dcnplus objective=rl objective.kl=0.1 stages.warm_start.steps=3").stages
    assert [(name, stage.objective.name, stage.objective.kl) for name, stage in stages.items()] == [
        ("warm_start", "supervised", 0),
        ("main", "rl", 0.1),
    ]
