"""The vectors, encoder and answer limit that are chosen from the training data. Tiny encoders stand in for BERT."""

import json

import pytest
import transformers
from running import open_session, train
from tiny_encoder import PIECES, save_tiny_encoder

import rlnlp
from rlnlp.config.composing import plans_for
from rlnlp.errors import UserError
from rlnlp.tasks.span_qa.data import language
from rlnlp.tasks.span_qa.data.reader import Question

ENGLISH, CHINESE, RUSSIAN = "the red kite flew by the mill", "甲乙丙丁" * 12, "Москва стоит на реке"
QUICK = ["stages.warm_start.steps=0", "stages.main.steps=1", "trainer.threads=1", "trainer.precision=float32"]
DCN = ["task=dcnplus", "model.hidden=4", "model.pool=2", "model.decoder_steps=1"]


@pytest.fixture(scope="module")
def encoders(tmp_path_factory):
    english, multilingual = (save_tiny_encoder(tmp_path_factory.mktemp(name), layers=1) for name in ("en", "multi"))
    pieces = [*PIECES[:-4], *"甲乙丙丁"]
    transformers.BertTokenizer(vocab={piece: n for n, piece in enumerate(pieces)}).save_pretrained(multilingual)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(language, "ENGLISH_ENCODER", str(english))
        patch.setattr(language, "MULTILINGUAL_ENCODER", str(multilingual))
        patch.setattr(language, "VECTOR_SIZE", 8)
        yield str(english), str(multilingual)


def data(folder, context):
    rows = [{"context": f"{context} {n}", "question": "q", "answers": [context[:40]]} for n in range(4)]
    (folder / "rows.json").write_text(json.dumps(rows))
    return ["data=files", f"data.train={folder}/rows.json", *QUICK]


@pytest.mark.parametrize(
    ("contexts", "multilingual", "longest"),
    [
        ([ENGLISH], False, 30),
        (["Beijing is written 北京, and logos λόγος.", "Hà Nội ở Việt Nam", "1907"], False, 30),
        ([ENGLISH] * 19 + [CHINESE], False, 30),
        ([ENGLISH] * 4 + [CHINESE], True, 100),
        (["Microsoft Windows 是操作系统"], True, 100),
        (["ภาษาไทยเป็นภาษาราชการ"], True, 100),
        ([RUSSIAN], True, 30),
        (["부산에서 배를 탔다"], True, 100),
    ],
)
def test_the_script_decides(contexts, multilingual, longest):
    questions = [Question("1", context, "q", (), -1, -1) for context in contexts]
    settings, notes = language.choose_for_script(["encoder", "max_answer_tokens"], questions, {}, korean_syllables=True)
    encoder = language.MULTILINGUAL_ENCODER if multilingual else language.ENGLISH_ENCODER
    assert settings == {"encoder": encoder, "max_answer_tokens": longest}
    assert len(notes) == multilingual + (longest != 30)


@pytest.mark.parametrize("reader", [DCN, ["task=mnemonic_reader", "model.hidden=4"], ["task=transformer_qa"]])
def test_chinese_is_read_and_answered_in_full_by_default(tmp_path, encoders, reader, capsys):
    run = train(tmp_path / "run", *reader, *data(tmp_path, CHINESE))
    source = {"encoder": encoders[1]} if "task=transformer_qa" in reader else {"vectors": [f"hf:{encoders[1]}@8"]}
    assert run.result()["chosen"] == source | {"max_answer_tokens": 100}
    said = capsys.readouterr().err
    assert said.count("was chosen for the contexts' script") == 2
    assert "unknown to" not in said
    assert "answers are over" not in said
    (row,) = rlnlp.load(run.path, "cpu", n_best=999).predict([{"context": CHINESE, "question": "q"}])
    assert CHINESE in [one["answer"] for one in row["n_best"]]


def test_english_is_prepared_as_if_its_defaults_were_typed(tmp_path, encoders):
    typed = [f"model.vectors='hf:{encoders[0]}@8'", "model.max_answer_tokens=30"]
    left, given = (
        open_session(tmp_path / name, *DCN, *data(tmp_path, ENGLISH), *more)
        for name, more in {"left": [], "given": typed}.items()
    )
    assert left.task.settings == given.task.settings
    assert left.prepared.summary() | {"chosen": {}} == given.prepared.summary()


def test_given_values_are_obeyed(tmp_path, encoders):
    given = [f"model.encoder={encoders[0]}", "model.max_answer_tokens=30"]
    session = open_session(tmp_path / "run", "task=transformer_qa", *data(tmp_path, CHINESE), *given)
    assert session.prepared.summary()["chosen"] == {}
    assert session.task.spans.longest == 30
    assert any("unknown to model.encoder" in note for note in session.prepared.summary()["notes"])


def test_init_from_keeps_the_vectors_and_lets_the_limit_grow(tmp_path, encoders):
    first = train(tmp_path / "first", *DCN, *data(tmp_path, ENGLISH))
    onward = [*DCN, *data(tmp_path, CHINESE), f"init_from={first.path}"]
    summary = open_session(tmp_path / "second", *onward).prepared.summary()
    assert summary["chosen"] == {"vectors": [f"hf:{encoders[0]}@8"], "max_answer_tokens": 100}
    plans_for([*onward, "model.max_answer_tokens=30"])
    with pytest.raises(UserError, match=r"has model\.vectors=\['hf:"):
        plans_for([*onward, "model.vectors=random@8"])


def test_a_run_that_gave_its_values_can_start_one_that_leaves_them_open(tmp_path):
    first = train(tmp_path / "first", *DCN, *data(tmp_path, ENGLISH), "size=small", "model.max_answer_tokens=40")
    onward = ["size=paper", "model.word_features=true", f"init_from={first.path}"]
    second = train(tmp_path / "second", *DCN, *data(tmp_path, ENGLISH), *onward)
    assert second.result()["chosen"] == {"vectors": ["random@32"], "max_answer_tokens": 40}
