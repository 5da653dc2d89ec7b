import json

import pytest

from rlnlp.cli import main
from rlnlp.config.composing import plans_for
from rlnlp.config.registry import find_task
from rlnlp.data.splitting import held_out_by_hash
from rlnlp.jobs.preparing import prepare


def write_rows(path, paragraphs, word="red"):
    rows = [
        {"id": f"{number}{side}", "context": f"Box {number} is {word}.", "question": side, "answers": [word]}
        for number in paragraphs
        for side in "abc"
    ]
    path.write_text(json.dumps(rows))
    return path


def prepared(*overrides):
    (plan,) = plans_for(["task=dcnplus", "data=files", "size=small", *overrides])
    spec = find_task(plan.task)
    return prepare(plan, spec), spec.task(plan.model, None)


def test_validation_is_split_off_by_document_whatever_the_order(tmp_path):
    held_out = []
    for name, order in [("up", range(30)), ("down", range(29, -1, -1))]:
        data, task = prepared(f"data.train={write_rows(tmp_path / name, order)}")
        train, validation = ({q.context for q in data.examples(split, task)} for split in ("train", "validation"))
        assert (len(train | validation), train & validation) == (30, set())
        held_out.append(validation)
    assert held_out[0] == held_out[1]


def test_the_cache_key_is_content_and_the_settings_that_matter(tmp_path):
    def entry(path, *overrides):
        return prepared(f"data.train={path}", *overrides)[0].path

    first = entry(write_rows(tmp_path / "a.json", range(5)))
    assert entry(write_rows(tmp_path / "b.json", range(5)), "seed=3", "model.hidden=5", "baseline=none") == first
    assert entry(tmp_path / "a.json", "model.vectors=random@4") != first
    assert entry(tmp_path / "a.json", "data.validation_share=0.5") != first
    assert entry(write_rows(tmp_path / "a.json", range(5), word="tan")) != first


def test_added_documents_move_no_others_and_the_share_is_roughly_met():
    documents = [f"Box {number}" for number in range(2000)]
    held_out = held_out_by_hash(documents, 0.1)
    assert len(held_out) == pytest.approx(200, abs=40)  # three standard deviations
    for count in range(100, 2000, 97):
        assert held_out_by_hash(documents[:count], 0.1) == held_out & set(documents[:count])
    assert held_out_by_hash([f" {document.upper()}" for document in documents], 0.1) == {
        f" {document.upper()}" for document in held_out
    }


@pytest.mark.parametrize("share", [0.001, 0.999])
def test_two_documents_fall_on_two_sides(share):
    assert len(held_out_by_hash(["a", "b", "a"], share)) == 1


def test_an_answer_missing_from_its_context_is_not_trained_on_but_is_scored(tmp_path):
    lost = {"id": "lost", "context": "Nothing here.", "question": "Which?", "answers": ["blue"]}
    for name, paragraphs in [("train", range(3)), ("validation", range(3, 4))]:
        rows = json.loads(write_rows(tmp_path / name, paragraphs).read_text())
        (tmp_path / name).write_text(json.dumps([*rows, lost | {"id": name, "context": f"No {name}."}]))
    data, _ = prepared(f"data.train={tmp_path}/train", f"data.validation={tmp_path}/validation")
    assert data.summary()["examples"] == {"train": 9, "validation": 4}


def test_a_failed_download_says_where_the_file_goes_and_trains_nothing(tmp_path, capsys):
    mirrors = "data.downloads.train.mirrors=[]"
    assert main(["task=dcnplus", "data=squad", mirrors, f"cache_dir={tmp_path}", f"hydra.run.dir={tmp_path}/run"]) == 1
    assert f"{tmp_path}/downloads/train-v1.1.json" in capsys.readouterr().err
    assert not (tmp_path / "run" / "checkpoints").exists()
