"""A trained model on files that are laid out, marked up or spelled otherwise than its training data."""

import json

import pytest
from running import train

import rlnlp
from rlnlp.cli import main
from rlnlp.data.files.records import as_record
from rlnlp.errors import UserError
from rlnlp.jobs.records.collapse import constant_action
from rlnlp.tasks.summarization.data.demo import demo_articles

QUICK = ["task=refresh", "size=small", "stages.main.steps=1", "trainer.threads=1"]
MEASURES = ("rouge1", "rouge2", "rougeL", "rougeLsum", "rouge")
STORY = ["A storm closed the bridge.", "Crews worked all night."]
ACCENTED = {"article": ["Cô mua gà.", "Mưa rơi."], "highlights": "Cá mùa gỗ. Mía rời."}


def write_rows(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def as_records(rows):
    return [as_record("row", row) for row in rows]


def measures(model, rows):
    scores = model.evaluate(rows)
    return [scores[name] for name in MEASURES]


@pytest.fixture(scope="module")
def demo_run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("run"), *QUICK, "data.train_examples=8", "data.validation_examples=4")


@pytest.fixture(scope="module")
def model(demo_run):
    return rlnlp.load(demo_run.path)


def test_accented_texts_that_share_no_word_score_zero(model):
    assert measures(model, [ACCENTED]) == [0] * 5


def test_the_run_records_its_tokeniser(demo_run, model):
    assert demo_run.result()["scorer"]["tokenizer"] == "english"
    assert model.task.describe_scorer(model.task.read(as_records([ACCENTED]), True).examples)["tokenizer"] == "unicode"


def test_the_english_tokeniser_can_be_insisted_on_and_says_what_it_drops(demo_run):
    task = rlnlp.load(demo_run.path, rouge_tokenizer="english").task
    examples = task.read(as_records([ACCENTED]), True).examples
    assert task.score([{"positions": [0, 1]}], examples)["rouge1"] > 50
    assert "drops accented letters" in task.encode(examples).notes[0]


def test_a_perfect_extract_scores_100_against_a_tagged_reference(model):
    tagged = "<t> a storm closed the bridge . </t> <t> crews worked all night . </t>"
    assert measures(model, [{"article": STORY, "highlights": tagged}]) == pytest.approx([100] * 5)


def test_several_references_are_scored_by_the_best(demo_run, model):
    references = ["Bad weather shut a crossing.", " ".join(STORY)]
    nested = [{"article": STORY, "highlights": [[text] for text in references]}]
    told = rlnlp.load(demo_run.path, **{"data.several_references": "true"})
    assert measures(model, nested) == pytest.approx([100] * 5)
    assert measures(told, [{"article": STORY, "highlights": references}]) == pytest.approx([100] * 5)


def test_plain_rouge_l_is_reported_and_stays_out_of_the_mean(model):
    scores = model.evaluate([{"article": ["a b", "c d"], "highlights": "c d\na b"}])
    assert (scores["rougeL"], scores["lead/rougeL"], scores["rougeLsum"]) == (50, 50, 100)
    assert scores["rouge"] == pytest.approx((100 + 200 / 3 + 100) / 3)


def test_always_choosing_lead_is_one_constant_action_though_the_summaries_differ(model):
    articles = demo_articles(10, seed=0)
    lead = [{"summary": article.sentences[:3], "positions": [0, 1, 2]} for article in articles]
    assert constant_action(model.task, lead, articles) == {"action": "(0, 1, 2)", "share": 1}
    assert constant_action(model.task, [*lead[1:], lead[0] | {"positions": [0, 1, 3]}], articles) is None


def test_the_options_that_the_error_advises_work_after_training(demo_run, tmp_path, capsys):
    path = write_rows(tmp_path / "a.jsonl", [{"body": STORY, "tldr": " ".join(STORY)}])
    command = ["evaluate", str(demo_run.path), str(path)]
    assert main(command) != 0
    advised = [word.rstrip(".") for word in capsys.readouterr().err.split() if "_column=NAME" in word]
    options = [option.replace("NAME", name) for option, name in zip(advised, ["body", "tldr"], strict=True)]
    assert main([*command, *options]) == 0
    assert json.loads(capsys.readouterr().out)["rouge"] == pytest.approx(100)
    with pytest.raises(UserError, match=r"data\.train cannot be set after training"):
        rlnlp.load(demo_run.path, **{"data.train": "a"})


def test_a_model_trained_on_other_columns_reads_those_and_the_usual_ones(tmp_path):
    rows = [{"body": a.sentences, "tldr": [a.summary, a.summary[:1]]} for a in demo_articles(30, seed=0)]
    data = ["data=files", f"data.train={write_rows(tmp_path / 'a.jsonl', rows)}"]
    run = train(tmp_path / "run", *QUICK, *data, "+data.article_column=body", "+data.summary_column=tldr")
    assert run.result()["scorer"]["references"] == "best"
    model = rlnlp.load(run.path)
    for article, summary in [("body", "tldr"), ("article", "highlights")]:
        assert model.evaluate([{article: STORY, summary: " ".join(STORY)}])["rouge"] == pytest.approx(100)


def test_parallel_files_train_and_both_identify_the_data(tmp_path):
    articles = demo_articles(30, seed=0)
    (tmp_path / "a.source").write_text("\n".join(" ".join(article.sentences) for article in articles))
    fingerprints = []
    for part in (0, 1):
        (tmp_path / "a.target").write_text("\n".join(article.summary[part] for article in articles))
        result = train(tmp_path / str(part), *QUICK, "data=files", f"data.train={tmp_path}/a.source").result()
        assert sum(result["examples"].values()) == 30
        fingerprints.append(result["data"]["train"])
    assert fingerprints[0] != fingerprints[1]


def test_the_action_is_the_positions_and_the_input_is_the_text(model):
    rows = [{"article": STORY}, {"article": " ".join(STORY)}, {"article": [" ".join(STORY)]}, {"article": "No. Yes."}]
    assert [model.task.action(row) for row in model.predict(rows)] == [(0, 1), (0, 1), (0,), (0, 1)]
    assert len(set(map(model.task.model_input, model.task.read(as_records(rows), False).examples))) == 2
