"""The whole pipeline, as users run it."""

import io
import json
import math
import random

import pytest
import torch
from graph_double import recorded_parts
from running import final_weights, metrics_over, metrics_without_host_sync, module_for, open_session, train
from tiny_speakers import save_tiny_generator

import rlnlp
from rlnlp.cli import main
from rlnlp.config.choices import BASELINES
from rlnlp.config.composing import plans_for
from rlnlp.data.files.records import as_record
from rlnlp.errors import UserError
from rlnlp.metrics.dialogue import STOP_REASONS, conversation_scores
from rlnlp.tasks.dialogue.data.reader import Exchange
from rlnlp.tasks.dialogue.data.tokens import situation
from rlnlp.tasks.dialogue.judging.perplexity import perplexity

TINY = [
    "task=dialogue",
    "data.train_examples=64",
    "data.validation_examples=12",
    "trainer.threads=1",
    "trainer.batch_size=8",
    "limit.steps=4",
    "model.max_reply_tokens=5",
    "model.beam=2",
    "model.mmi_beam=3",
    "model.openings=4",
    "model.last_turns=3",
    "stages.mutual_information.batch_size=4",
    "stages.simulation.batch_size=2",
]
SMALL = [*TINY, "model.hidden=8", "model.dropout=0.2"]
NO_RL = ["stages.mutual_information.steps=0", "stages.simulation.epochs=0"]


def part(weights, name):
    return torch.cat([value.flatten() for key, value in weights.items() if key.startswith(f"{name}.")])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("dialogue") / "run", *SMALL)


@pytest.fixture(scope="module")
def supervised(tmp_path_factory):
    return train(tmp_path_factory.mktemp("dialogue") / "supervised", *SMALL, *NO_RL)


def test_one_run_reports_the_three_systems_and_each_reward(run):
    metrics, last = run.result()["metrics"], run.metric_rows()[-1]
    for system in ("", "supervised/", "mmi/"):
        stops = [metrics[f"val/{system}stop_{why}"] for why in STOP_REASONS]
        assert sum(stops) == pytest.approx(100)
    assert metrics["val/perplexity"] != metrics["val/supervised/perplexity"]
    assert [row["stage"] for row in run.metric_rows()] == ["forward", "backward", "mutual_information", "simulation"]
    weights = plans_for(["task=dialogue", "reward=dialogue"])[0].stages["simulation"].reward.weights
    paper = {"ease_of_answering": 0.25, "information_flow": 0.25, "semantic_coherence": 0.5}
    assert weights == paper | {"no_repeat": 1.0}
    total = sum(weight * last[f"train/reward/{name}"] for name, weight in weights.items())
    assert last["train/reward"] == pytest.approx(total, abs=1e-4)


def test_the_default_rewards_lengthen_the_demos_conversations(tmp_path):
    quick = ["model.openings=60", "model.mmi_beam=2", "stages.mutual_information.steps=0", "stages.simulation.steps=10"]
    quick += ["stages.forward.epochs=2", "stages.backward.epochs=1"]
    quick += ["data.validation_examples=200", "trainer.validate_every=100"]
    metrics = train(tmp_path, "task=dialogue", "trainer.threads=1", *quick).result()["metrics"]
    assert metrics["val/turns"] > metrics["val/supervised/turns"] + 0.5
    assert metrics["val/parroting"] < 5


def test_rl_starts_from_the_forward_model_and_never_moves_a_scorer(run, supervised):
    before, after = final_weights(supervised), final_weights(run)
    assert torch.equal(part(before, "policy"), part(before, "supervised"))
    for scorer in ("supervised", "backward"):
        assert torch.equal(part(before, scorer), part(after, scorer))
    assert not torch.equal(part(after, "policy"), part(after, "supervised"))
    assert not torch.equal(part(after, "backward"), part(after, "supervised"))


def test_the_control_trains_the_policy_by_cross_entropy_from_another_runs_weights(supervised, tmp_path):
    skipped = ["stages.forward.epochs=0", "stages.backward.epochs=0"]
    control = train(tmp_path, *TINY, *skipped, f"init_from={supervised.path}", "objective=supervised")
    assert all("train/reward" not in row and "train/loss/supervised" in row for row in control.metric_rows())
    metrics, start = control.result()["metrics"], supervised.result()["metrics"]
    assert metrics["val/perplexity"] < metrics["val/supervised/perplexity"] == start["val/perplexity"]


def test_a_sweep_that_shares_the_supervised_stages_gives_the_same_weights(run, tmp_path, capsys):
    assert main(["-m", *SMALL, "model.discount=1.0,0.0", f"hydra.sweep.dir={tmp_path}"]) == 0
    assert capsys.readouterr().err.count("shared with an earlier job") == 2
    assert torch.equal(part(final_weights(type(run)(tmp_path / "1")), "policy"), part(final_weights(run), "policy"))


def test_chat_keeps_the_conversation_until_an_empty_line(run, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("Do you like tea?\nWhy?\n\nWhy?\n"))
    model, asked = rlnlp.load(run.path), []
    predict = model.predict
    model.predict = lambda rows: asked.append(rows[0]["turns"]) or predict(rows)
    monkeypatch.setattr(rlnlp, "load", lambda *_: model)
    assert main(["chat", str(run.path)]) == 0
    replies = capsys.readouterr().out.splitlines()
    assert asked == [["Do you like tea?"], ["Do you like tea?", replies[0], "Why?"], ["Why?"]]
    assert replies == [predict([{"turns": turns}])[0]["reply"] for turns in asked]


@pytest.mark.parametrize("decoding", ["greedy", "beam", "mmi", "sampling", "mmi_sampling"])
def test_a_reply_does_not_depend_on_the_other_rows(run, decoding):
    model = rlnlp.load(run.path, decoding=decoding)
    rows = [{"id": "a", "turns": ["Hello!", "Do you like tea?"]}, {"id": "b", "turns": ["Why " * 500]}]
    rows.append({"id": "c", "messages": [{"role": "user", "content": "你好 <end of turn>"}]})
    assert model.predict(rows) == [model.predict([row])[0] for row in rows]


def test_a_users_reward_sees_every_simulated_turn_with_the_turns_before_it(tmp_path):
    log = tmp_path / "calls.jsonl"
    (tmp_path / "mine.py").write_text(
        "import json\n"
        "def length(predictions, references, examples):\n"
        f"    with open({str(log)!r}, 'a') as file:\n"
        "        print(json.dumps([predictions, references, [e.turns for e in examples]]), file=file)\n"
        "    return [len(text) for text in predictions]\n"
    )
    function = f"reward.function={tmp_path}/mine.py:length"
    run = train(tmp_path / "run", *SMALL, "reward=dialogue", function, "stages.mutual_information.steps=0")
    replies, references, turns = json.loads(log.read_text().splitlines()[0])
    assert len(replies) == 2 * 5 * 3
    assert [len(each) for each in references[:4]] == [1, 0, 0, 1]
    assert turns[1:3] == [[*turns[0], replies[0]], replies[:2]]
    assert run.metric_rows()[-1]["train/reward/function"] > 0


def test_chinese_is_learned_and_scored_by_character(tmp_path):
    draw, things = random.Random(0), ["电影", "音乐", "旅行", "篮球"]
    rows = [[f"你喜欢{thing}吗？", f"我很喜欢{thing}。"] for thing in draw.choices(things, k=200)]
    (path := tmp_path / "对话.jsonl").write_text("".join(json.dumps({"turns": row}) + "\n" for row in rows))
    (held := tmp_path / "held.jsonl").write_text(json.dumps({"turns": ["你好", "我很喜欢音乐。"]}))
    files = ["data=files", f"data.train='{path}'", f"data.validation={held}", "size=small", "trainer.threads=1"]
    run = train(tmp_path / "run", "task=dialogue", *files, *NO_RL, "stages.backward.epochs=0", "model.hidden=32")
    model = rlnlp.load(run.path, decoding="beam")
    assert [row["reply"] for row in model.predict([{"turns": row[:1]} for row in rows[:9]])] == [r[1] for r in rows[:9]]
    assert model.evaluate([{"turns": rows[0]}])["human/length"] == 6
    with pytest.raises(UserError, match="needs the backward model"):
        rlnlp.load(run.path, decoding="mmi").predict([{"turns": ["你好"]}])


@pytest.mark.parametrize("kind", ["gpt2", "t5"])
def test_a_pretrained_model_trains_and_predicts_without_its_source(tmp_path, kind):
    source = save_tiny_generator(tmp_path / "source", kind)
    run = train(tmp_path / "run", *TINY, "model=pretrained", f"model.pretrained={source}", "limit.steps=1")
    source.rename(tmp_path / "gone")
    assert math.isfinite(run.result()["metrics"]["val/perplexity"])
    assert list(rlnlp.load(run.path).predict([{"id": "a", "turns": ["Hello."]}])[0]) == ["id", "reply"]
    assert all("lora" in name for name in final_weights(run) if name != "backward_trained")


def test_a_line_break_ends_the_turns_of_a_causal_model_that_has_one(tmp_path):
    source = save_tiny_generator(tmp_path / "source", "gpt2", more_pieces="\n")
    chosen = [*TINY, "model=pretrained", f"model.pretrained={source}"]
    task = open_session(tmp_path / "run", *chosen).task
    assert task.tokens.end == task.tokens.size - 1
    (example,) = task.read(iter([as_record("row", {"turns": ["One\nturn."]})]), labelled=False).examples
    assert task.tokens.ids(example.turns)[0].count(task.tokens.end) == 1
    agents = task.network()
    shared = [own is other for own, other in zip(agents.policy.parameters(), agents.backward.parameters(), strict=True)]
    assert shared == [not weight.requires_grad for weight in agents.policy.parameters()]
    assert open_session(tmp_path / "other", *chosen, "model.turn_separator=end_token").task.tokens.end == 0


def test_the_scores_are_those_of_the_stored_conversations_and_of_peoples(run):
    rows = [json.loads(line) for line in (run.path / "predictions.validation.jsonl").read_text().splitlines()]
    assert {len(row["conversation"]) for row in rows} == {8}
    for name, score in conversation_scores([row["conversation"] for row in rows]).items():
        assert run.result()["metrics"][f"val/{name}"] == score
    talks = [["Hello!", "Do you like tea?", "No tea."], ["Why?", "Because.", "Oh.", "Why?"]]
    scores = rlnlp.load(run.path, side_by_side=False, openings=9).evaluate([{"turns": turns} for turns in talks])
    assert [scores[f"human/{name}"] for name in ("repeats", "commonest", "length")] == [50, 50, 9 / 5]


def test_a_judge_scores_every_system_and_each_conversation(run, tmp_path):
    model = rlnlp.load(run.path, judge=str(save_tiny_generator(tmp_path, "gpt2")))
    examples = model.task.demo(12, 1)
    rows, scores = model.task.evaluate(model.network, model.task.encode(examples), examples, model.plan.trainer)
    assert {f"{system}relevance" for system in ("", "supervised/", "mmi/", "human/")} <= scores.keys()
    assert scores["fluency"] == pytest.approx(sum(row["fluency"] for row in rows) / 4)
    assert model.task.describe_scorer(examples) != run.result()["scorer"]


def test_a_judge_that_cannot_be_loaded_is_refused_before_training(tmp_path, capsys):
    assert main([*SMALL, "model.judge=./nowhere", f"hydra.run.dir={tmp_path}"]) != 0
    assert "no folder './nowhere'" in capsys.readouterr().err
    assert not list(tmp_path.rglob("*.pt"))


def test_max_held_out_keeps_whole_conversations(tmp_path):
    for split in ("train", "validation"):
        talks = [[f"{split} {talk} {turn}" for turn in range(3)] for talk in range(5)]
        (tmp_path / f"{split}.jsonl").write_text("".join(json.dumps({"turns": turns}) + "\n" for turns in talks))
    files = ["data=files", *(f"data.{split}={tmp_path}/{split}.jsonl" for split in ("train", "validation"))]
    data = open_session(tmp_path / "run", "task=dialogue", "size=small", *files, "data.max_held_out=2").data
    assert [example.reply[-3:] for example in data.examples("validation")] == ["0 1", "0 2", "4 1", "4 2"]


def test_a_longer_context_is_read_and_encoded_whole(run):
    task = rlnlp.load(run.path).task
    task.settings = task.settings.model_copy(update={"context_turns": 4})
    rows = [as_record("row", {"turns": ["a", "", *"bcdefg"]})]
    examples = task.read(iter(rows), labelled=True).examples
    assert ["".join(example.turns) for example in examples] == ["b", "bc", "bcd", "bcde", "cdef"]
    assert task.read(iter(rows), labelled=False).examples[0].turns == tuple("defg")
    corpus = task.encode(examples)
    sources = situation(corpus.batch(torch.arange(5), [20, 20, 20])).source()
    for example, tokens, mask in zip(examples, *sources, strict=True):
        assert tokens[mask].tolist() == [token for turn in task.tokens.ids(example.turns) for token in turn]


def test_settings_that_change_what_a_score_means_change_the_scorer(run):
    task, examples = rlnlp.load(run.path).task, [Exchange("a", ("Hi.",), "Hello.", "a")] * 12
    settings = task.settings

    def scorer(**changes):
        task.settings = settings.model_copy(update=changes)
        return task.describe_scorer(examples)

    assert scorer() == scorer(beam=7, dull=[phrase.upper() for phrase in settings.dull[::-1]]) == run.result()["scorer"]
    assert scorer(openings=12) == scorer(openings=1000)
    for change in ({"dull": settings.dull[1:]}, {"openings": 5}, {"max_turn_tokens": 9}, {"max_reply_tokens": 9}):
        assert scorer(**change) != scorer()


def test_an_exchange_is_cut_if_any_of_its_turns_loses_a_token(run):
    task = rlnlp.load(run.path).task
    fits, long = ("?" * (task.settings.max_turn_tokens - 1 + extra) for extra in (0, 1))  # after a word's start mark
    assert len(task.tokens.ids([fits])[0]) == task.settings.max_turn_tokens + 1
    rows = [((fits, fits), fits), ((long, "Hi."), "No."), ((long,), long), (("Hi.",), long), (("Hi.",), None)]
    assert task.encode([Exchange("", turns, reply, "") for turns, reply in rows]).cut == 3


def test_the_models_input_is_its_turns_alone(run):
    given = rlnlp.load(run.path).task.model_input
    assert given(Exchange("1", ("a", "b"), "c", "one")) == given(Exchange("2", ("a", "b"), "d", "two"))
    assert given(Exchange("1", ("a", "b"), "c", "one")) != given(Exchange("1", ("b",), "c", "one"))


@pytest.mark.parametrize(("settings", "message"), [({}, "USA: 3"), ({"data.subtitles": True}, "3")])
def test_a_trained_model_cleans_text_as_subtitles_only_if_asked(run, tmp_path, settings, message):
    (tmp_path / "a.txt").write_text("USA: 3\n")
    (exchange,) = rlnlp.load(run.path, **settings).task.read(tmp_path / "a.txt", labelled=False).examples
    assert exchange.turns == (message,)


def test_perplexity_is_per_token_with_the_end_counted(run):
    model = rlnlp.load(run.path)
    speaker, tokens = model.network.policy, model.task.tokens
    with torch.no_grad():
        speaker.words.zero_()
        speaker.copy_gate.zero_()
        speaker.word_bias.fill_(math.log(0.5 / (tokens.size - 1)))[tokens.end] = math.log(0.5)
    replies = ["Do you like tea?", "No."]
    count = sum(map(len, tokens.ids(replies)))
    corpus = model.task.encode([Exchange(str(n), ("Hello!",), text, "film") for n, text in enumerate(replies)])
    assert perplexity(speaker, corpus) == pytest.approx(2 * (tokens.size - 1) ** (1 - 2 / count), rel=1e-4)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("stages.forward.epochs=0", "needs the forward model"),
        ("stages.backward.steps=0", "needs the backward model"),
        ("baseline=expected", "baseline=expected does not apply"),
        ("estimator=exact", "Choose from: sampled, clipped"),
        ("model.last_turns=1", "model.first_turns"),
        ("model.decoding=beam model.temperature=0.7", "model.decoding=sampling"),
        ("model.decoding=beam model.block_ngrams=3", "sampling or greedy"),
    ],
)
def test_what_cannot_work_is_refused(typed, message):
    with pytest.raises(UserError, match=message):
        plans_for(["task=dialogue", *typed.split()])


def test_a_backward_model_that_an_earlier_run_skipped_is_not_asked(tmp_path, capsys):
    first = train(tmp_path / "first", *SMALL, *NO_RL, "stages.backward.epochs=0")
    second = train(tmp_path / "second", *TINY, *NO_RL, "stages.backward.epochs=0", f"init_from={first.path}")
    assert main([*TINY, "stages.backward.epochs=0", f"init_from={second.path}", f"hydra.run.dir={tmp_path}/third"]) != 0
    assert "was never trained" in capsys.readouterr().err


def test_a_message_without_text_is_still_a_turn(run):
    model = rlnlp.load(run.path)
    assert model.task.encode([Exchange("a", ("",), None, "")]).axes["last"].lengths.tolist() == [1]


def test_a_dull_phrase_that_the_vocabulary_cannot_spell_is_refused(tmp_path):
    with pytest.raises(UserError, match="不知道"):
        open_session(tmp_path, *SMALL, "model.dull=['不知道']").task.network()


METHODS = [
    ("forward", ""),
    ("backward", ""),
    ("mutual_information", ""),
    *(("simulation", f"baseline={name}") for name in BASELINES if name != "expected"),
    ("simulation", "estimator=clipped estimator.updates=2 objective.entropy=0.01 trainer.accumulate=2"),
    ("simulation", "objective=mixer objective.kl=0.1"),
    ("mutual_information", "algorithm=ppo estimator.updates=2"),
    ("simulation", "algorithm=dapo estimator.minibatches=2"),
    ("simulation", "model=pretrained model.pretrained={gpt2}"),
    ("simulation", "model=pretrained model.pretrained={t5}"),
]


def ready_module(folder, stage, method, *overrides):
    sources = {kind: save_tiny_generator(folder / kind, kind) for kind in ("gpt2", "t5") if kind in method}
    session = open_session(folder / "run", *(TINY if sources else SMALL), *method.format(**sources).split(), *overrides)
    session.network.backward_trained.fill_(stage != "backward")
    return module_for(session, stage)


@pytest.mark.parametrize(("stage", "method"), METHODS)
def test_the_step_for_a_gpu_never_waits_for_the_host(tmp_path, stage, method):
    module = ready_module(tmp_path, stage, method, "trainer.accelerator=cpu")
    metrics = metrics_without_host_sync(module, 1)
    assert all(values.isfinite().all() for values in metrics.values())
    assert metrics["gradient_norm"] > 0


@pytest.mark.parametrize(("method", "has_context"), [("", False), ("objective=supervised", True)])
def test_a_simulation_starts_from_one_message_and_its_control_does_not(tmp_path, method, has_context):
    assert ready_module(tmp_path, "simulation", method).loader.corpus.axes["earlier"].lengths.any() == has_context


def test_the_backward_model_starts_as_the_supervised_one_but_only_once(tmp_path):
    module = ready_module(tmp_path, "backward", "")
    agents = module.network
    for trained in (False, True):
        agents.supervised.word_bias.data += 1
        agents.backward_trained.fill_(trained)
        module.on_train_start()
        assert torch.equal(agents.backward.word_bias, agents.supervised.word_bias) != trained


def test_tokens_that_differ_in_case_are_one_word_and_punctuation_is_none(run):
    tokens = rlnlp.load(run.path).task.tokens
    (row,) = tokens.ids(["I i? A a."])
    assert tokens.word_ids()[row].unique(return_counts=True)[1].tolist()[-2:] == [2, 2]
    assert tokens.word_ids()[row][-2:].tolist() == [0, 0]


def test_the_simulation_grows_from_its_first_length_to_its_last(tmp_path):
    module = ready_module(tmp_path, "simulation", "", "model.last_turns=5")
    assert [module.advance(step / 8) for step in range(8)] == [2, 2, 3, 3, 4, 4, 5, 5]


@pytest.mark.gpu
@pytest.mark.parametrize(("stage", "method"), METHODS)
def test_replay_matches_eager_while_the_curriculum_and_the_handover_move(tmp_path, stage, method):
    settings = ["limit.steps=50", f"stages.{stage}.steps=50", "trainer.precision=float32", "trainer.compile=false"]
    series = []
    for flag in ("false", "true"):
        module = ready_module(tmp_path / flag, stage, method, *settings, f"trainer.graphs={flag}")
        series.append(torch.stack(list(metrics_over(module, 50).values()), 1))
    assert "gradient" in recorded_parts(module.runner)
    # A last-bit difference can tip one draw in thousands.
    assert torch.isclose(*series, atol=1e-3, rtol=1e-3).all(1).float().mean() >= 0.8
