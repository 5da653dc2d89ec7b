import json
import lzma
import random
from itertools import islice

import pytest
import torch
from running import TINY, first_rows, module_for, open_session, train
from scipy import stats
from tiny_encoder import save_tiny_encoder
from torch.nn import functional as F

import rlnlp
from rlnlp import core
from rlnlp.cli import main
from rlnlp.config.composing import plans_for
from rlnlp.errors import UserError
from rlnlp.tasks.summarization.data.demo import demo_articles
from rlnlp.tasks.summarization.data.reader import Article
from rlnlp.tasks.summarization.encoding.cues import sentence_cues
from rlnlp.tasks.summarization.scoring import Scorer
from rlnlp.tasks.summarization.selection import without_repeated_trigrams

REFRESH = ["task=refresh", *TINY]
MODELS = ["model=refresh", "model=extract_scorer", "model=pretrained model.encoder={}"]


def model_overrides(model, folder):
    return model.format(save_tiny_encoder(folder / "encoder") if "{}" in model else None).split()


def test_the_papers_loss_on_a_worked_case():
    policy = core.SubsetPolicy(torch.tensor([[0.8, 0.4, 0.1]]).logit(), 3, candidates=torch.tensor([[[0, -1, -1]]]))
    loss = core.Method(estimator=core.Candidates())(policy, lambda extracts: torch.tensor([[0.5]]))
    assert loss.per_example.item() == pytest.approx(0.4197, abs=1e-4)


def test_the_network_is_the_papers_sentence_by_sentence(tmp_path):
    session = open_session(tmp_path, *REFRESH, "model.widths=7", "model.cues=false")
    network, task = session.network.eval(), session.task
    sentences = ["Rain fell", "The old mill by the river burned down late on Sunday", "Two men were hurt in the fire"]
    batch = first_rows(task.encode([Article("1", tuple(sentences), ())]), 1, padding=5)

    encoded = []
    for sentence in sentences:
        words = task._vectors.lookup(sentence.split()).half().float()
        words = F.pad(words, (0, 0, 0, max(0, 7 - len(words)))).T[None]
        parts = []
        for width, layer in enumerate(network.sentence_encoder.convolutions.filters, 1):
            pooled = F.conv1d(words, layer.weight.view(24, width, -1).mT, layer.bias).relu().amax(-1)[0]
            squares = torch.stack([pooled[max(0, c - 4) : c + 5].square().sum() for c in range(24)])
            parts.append(pooled / (1 + 0.001 / 9 * squares) ** 0.75)
        encoded.append(torch.cat(parts))
    encoded = torch.stack(encoded)[None]
    _, document = network.document_encoder.lstm(encoded.flip(1))
    wanted = network.output(network.extractor.lstm(encoded, document)[0])[0, :, 0]
    torch.testing.assert_close(network(batch).policy.logits[0, :3], wanted, atol=1e-6, rtol=0)


@pytest.mark.parametrize("model", MODELS)
def test_an_articles_scores_do_not_depend_on_its_batch(tmp_path, model):
    session = open_session(tmp_path / "run", *REFRESH, *model_overrides(model, tmp_path))
    scores = []
    for rows, padding in [(1, 0), (6, 9)]:
        table = session.network.eval()(first_rows(session.data.corpus("train"), rows, padding)).policy.table()
        scores.append(table.logits[0][table.logits[0].isfinite()])
    torch.testing.assert_close(*scores, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize(("labels", "most"), [("collective", 3), ("individual", 10)])
def test_the_controls_are_cross_entropy_on_their_labels(tmp_path, labels, most):
    module = module_for(open_session(tmp_path, *REFRESH, "objective=supervised", f"model.labels={labels}"))
    batch = first_rows(module.loader.corpus, 8)
    act = module.act(module.network, batch)
    positives = batch["best_sentences"] if labels == "individual" else batch["candidates"][:, 0]
    wanted = F.one_hot(positives + 1, batch["sentence_mask"].shape[1] + 1).amax(1)[:, 1:].float()
    assert wanted.sum(1).max() == most
    losses = F.binary_cross_entropy_with_logits(act.policy.logits, wanted, reduction="none")
    torch.testing.assert_close(act.supervised, (losses * batch["sentence_mask"]).sum(1))


@pytest.mark.parametrize(
    "method",
    [
        "estimator=candidates",
        "objective=supervised model.labels=collective",
        "baseline=leave_one_out",
        "estimator=exact",
        "model=extract_scorer",
        "model=extract_scorer objective=supervised",
    ],
)
def test_every_way_to_train_beats_lead(tmp_path, method):
    data = [
        "data.train_examples=500",
        "data.validation_examples=60",
        "stages.main.epochs=3",
        "trainer.validate_every=3",
    ]
    metrics = train(tmp_path, "task=refresh", *data, "trainer.threads=1", *method.split()).result()["metrics"]
    assert metrics["val/lead/rouge"] + 8 < metrics["val/rouge"] < metrics["val/oracle/rouge"]
    assert metrics["val/over_lead/low"] > 0


@pytest.mark.parametrize(
    ("choices", "entropy"),
    [("baseline=leave_one_out", 0.005), ("model=extract_scorer", 0.02), ("estimator=candidates", 0)],
)
def test_on_policy_training_has_an_entropy_bonus(choices, entropy):
    (plan,) = plans_for(["task=refresh", choices])
    assert plan.stages["main"].objective.entropy == entropy


def test_the_small_size_learns_from_a_few_articles_that_share_no_words(tmp_path):
    """As in real news, no word tells what matters. The sentence that does is the one whose words come back."""
    chance = random.Random(0)

    def row():
        sentences = [["".join(chance.choices("bcdfglmnpr", k=5)) for _ in range(6)] for _ in range(8)]
        key = chance.choice(sentences)
        for word, other in zip(key, [other for other in sentences if other is not key], strict=False):
            other[chance.randrange(6)] = word
        return {"article": [" ".join(words) for words in sentences], "highlights": " ".join(key)}

    for split in ("train", "validation"):
        (tmp_path / f"{split}.jsonl").write_text("\n".join(json.dumps(row()) for _ in range(60)))
    files = [f"data.{split}={tmp_path / split}.jsonl" for split in ("train", "validation")]
    run = train(tmp_path / "run", "task=refresh", "data=files", *files, "size=small", "model.sentences=1", TINY[-1])
    assert run.result()["metrics"]["val/over_lead"] > 50


@pytest.mark.real_data
@pytest.mark.parametrize("method", ["estimator=candidates", "baseline=leave_one_out"])
def test_the_small_size_beats_lead_from_300_cnn_articles(tmp_path, real_data, method):
    with lzma.open(real_data / "summarization/train.jsonl.xz") as file:
        (tmp_path / "train.jsonl").write_bytes(b"".join(islice(file, 300)))
    files = [f"data.train={tmp_path}/train.jsonl", f"data.validation={real_data}/summarization/validation.jsonl.xz"]
    seldom = ["trainer.validate_every=4"]
    run = train(tmp_path / "run", "task=refresh", "data=files", *files, "size=small", method, *seldom)
    assert run.result()["metrics"]["val/over_lead"] > 0.2  # without its cues, the model stays within 0.06 of LEAD


@pytest.mark.parametrize("sentences", [[], ["Only this."], ["?!", "..."]])
def test_cues_are_finite_for_any_article(sentences):
    cues = torch.from_numpy(sentence_cues(sentences, 100))
    assert len(cues) == len(sentences)
    assert cues.isfinite().all()


@pytest.mark.parametrize("model", MODELS)
def test_each_article_that_loses_sentences_or_words_is_counted_once(tmp_path, model):
    limits = ["model.max_sentences=2", "model.max_words=3", "data.train_examples=4", "data.validation_examples=2"]
    task = open_session(tmp_path / "run", "task=refresh", *limits, *model_overrides(model, tmp_path)).task
    long = "a b c d e f a b"
    texts = [("a b c", "d"), (), ("a", "b", "c"), ("a", long), (long, "b", "c")]
    corpus = task.encode([Article("1", text, ()) for text in texts])
    assert corpus.cut == 3
    assert corpus.notes == [
        "2 articles are read only as far as model.max_sentences=2",
        "2 articles are cut within a sentence, by model.max_words=3",
    ]


@pytest.mark.parametrize("model", MODELS)
def test_empty_and_huge_articles_are_handled_and_all_are_scored(tmp_path, model, capsys):
    usual = [{"article": a.sentences, "highlights": a.summary} for a in demo_articles(12, seed=0)]
    huge = [f"Line {number} is here." for number in range(5000)]
    odd = [("", "Gone."), ("Only this.", "Only this."), ("No summary.", ""), ("?!", "..."), (huge, "Line 2 is here.")]
    odd = [{"article": article, "highlights": summary} for article, summary in odd]
    for name, rows in {"train": usual + odd, "test": odd}.items():
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    files = [f"data.{split}={tmp_path / split}.jsonl" for split in ("train", "test")] + ["data.allow_overlap=true"]
    run = train(
        tmp_path / "run", "task=refresh", "data=files", *files, "debug=smoke", *model_overrides(model, tmp_path)
    )
    assert run.result()["examples"]["test"] == 5
    assert "test: 1 article is read only as far" in capsys.readouterr().err
    loaded = rlnlp.load(run.path)
    assert [row["summary"] for row in loaded.predict(odd[:2])] == [[], ["Only this."]]
    assert loaded.predict(odd[:1])[0]["summary"] == []
    assert loaded.evaluate(odd[:4])["rouge1"] == pytest.approx(25)


def test_predict_takes_plain_text_and_can_block_trigrams(tmp_path, capsys):
    run = train(tmp_path / "run", *REFRESH, "debug=smoke")
    sentences = ["The mill burned down on Sunday.", "The mill burned down again.", "Nobody was hurt!"]
    (tmp_path / "news.txt").write_text(" ".join(sentences))

    def summary(*settings):
        capsys.readouterr()
        assert main(["predict", str(run.path), str(tmp_path / "news.txt"), *settings]) == 0
        return json.loads(capsys.readouterr().out)["summary"]

    assert summary() == sentences
    assert summary("model.trigram_blocking=true") in (sentences[::2], sentences[1:])
    with pytest.raises(UserError, match="trigram_blocking"):
        rlnlp.load(run.path, hidden=3)


def test_blocking_takes_the_best_extract_without_a_repeat():
    articles = [Article("1", ("a b c d", "x b c d", "e f g", "h i j"), ())]
    ranked = core.SubsetPolicy(torch.tensor([[3.0, 4.0, 1.0, 2.0]]), 2)
    assert without_repeated_trigrams(ranked, articles, 110).tolist() == [[[1, 3]]]
    assert without_repeated_trigrams(ranked.table(), articles, 110).tolist() == [[[1, 3]]]


def test_lead_the_oracle_the_interval_and_the_histogram():
    articles = [
        Article(str(n), ("red", "green", "blue", "pink"), (gold,)) for n, gold in enumerate(["pink", "pink", "red"])
    ]
    scores = Scorer(sentences=1, max_sentences=110)([[3], [3], [1]], articles)
    assert [scores[key] for key in ("rouge1", "lead/rouge1", "oracle/rouge1")] == pytest.approx([200 / 3, 100 / 3, 100])
    # One right word is 100 on two of the three measures.
    interval = stats.ttest_rel([200 / 3, 200 / 3, 0], [0, 0, 200 / 3]).confidence_interval()
    assert (scores["over_lead/low"], scores["over_lead/high"]) == pytest.approx(tuple(interval))
    assert (scores["position/2"], scores["position/4-5"], scores["position/1"]) == pytest.approx((100 / 3, 200 / 3, 0))


def test_candidates_are_cached_by_data_settings_and_reward(tmp_path):
    reward = tmp_path / "mine.py"

    def entries_after(*overrides):
        assert main(["prepare", *REFRESH, f"cache_dir={tmp_path}", "data.train_examples=8", *overrides]) == 0
        return len(list(tmp_path.glob("targets/[!.]*")))

    assert entries_after() == entries_after("seed=1", "model.hidden=5") == 1
    assert entries_after("estimator.k=2") == 2
    assert entries_after("+reward.weights.rouge2=1") == 3
    for count, sign in [(4, "+"), (5, "-")]:
        reward.write_text(f"import functools\nsize = functools.partial(lambda s, p, *_: [s] * len(p), {sign}1)")
        assert entries_after(f"reward.function={reward}:size") == count
