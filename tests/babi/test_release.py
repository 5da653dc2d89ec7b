import hashlib
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from running import train

from rlnlp.config.composing import plans_for
from rlnlp.errors import UserError
from rlnlp.jobs.preparing import prepare
from rlnlp.tasks.babi.spec import BABI


def stories(count, answer):
    return "".join(
        f"1 Ana saw room{n}.\n2 Where is Ana?\t{answer}\t1\n3 Bo left.\n4 Where was Ana?\t{answer}\t1\n"
        for n in range(count)
    )


@pytest.fixture
def folder(tmp_path):
    """A release with tasks 1 and 10, whose names sort the wrong way round. One test answer is new."""
    root = tmp_path / "unpacked" / "release"
    for variant, count in (("en", 10), ("en-10k", 20)):
        (root / variant).mkdir(parents=True)
        for task, answer in ((1, "attic"), (10, "cellar")):
            (root / variant / f"qa{task}_name_train.txt").write_text(stories(count, answer))
            (root / variant / f"qa{task}_name_test.txt").write_text(stories(3, answer) + stories(task == 1, "moon"))
    return root


@pytest.fixture
def archive(folder, tmp_path):
    return Path(shutil.make_archive(tmp_path / "copy", "gztar", folder.parent))


def splits(*overrides):
    (plan,) = plans_for(["task=babi", "data=babi", *overrides])
    prepared, task = prepare(plan, BABI), BABI.task(plan.model, Path())
    return {split: prepared.examples(split, task) for split in ("train", "validation", "test")}


def test_an_archive_and_its_folder_give_the_same_examples(folder, archive):
    packed = splits(f"data.path={archive}")
    assert {split: len(examples) for split, examples in packed.items()} == {"train": 36, "validation": 4, "test": 8}
    assert {example.answer for example in packed["train"]} == {"attic"}
    for path in (folder, folder.parent, folder / "en-10k"):
        assert splits(f"data.path={path}") == packed
    assert len(splits(f"data.path={archive}", "data.variant=1k")["train"]) == 18


def test_validation_holds_whole_stories_whatever_the_seed_and_the_other_tasks(archive):
    alone, joint = splits(f"data.path={archive}"), splits(f"data.path={archive}", "data.tasks=[10,1]", "seed=5")
    assert not {e.story[0] for e in alone["train"]} & {e.story[0] for e in alone["validation"]}
    assert [example for example in joint["validation"] if example.task == "qa1"] == alone["validation"]


def test_a_joint_run_scores_each_task_and_counts_new_answers_as_wrong(archive, tmp_path):
    data = ["data=babi", f"data.path={archive}", "data.tasks=[1,10]"]
    result = train(tmp_path / "run", "task=babi", *data, "stages.main.steps=2", "trainer.threads=1").result()
    metrics = result["metrics"]
    assert metrics["test/majority"] == pytest.approx(100 * 12 / 14)
    assert metrics["test/accuracy"] * 14 == pytest.approx(
        metrics["test/accuracy/qa1"] * 8 + metrics["test/accuracy/qa10"] * 6
    )
    assert "test: 2 of 14 answers are new to the model, and count as wrong" in result["notes"]


def test_a_missing_or_malformed_file_is_named(folder, archive, tmp_path):
    for path in (folder, archive):
        with pytest.raises(UserError, match=r"lacks en-10k/qa3_\*_train.txt"):
            splits(f"data.path={path}", "data.tasks=3")
    with pytest.raises(UserError, match="does not exist"):
        splits(f"data.path={tmp_path / 'absent'}")
    archive.write_bytes(archive.read_bytes()[:300])
    with pytest.raises(UserError, match="not a tar archive, or is damaged"):
        splits(f"data.path={archive}")
    (folder / "en-10k/qa1_name_test.txt").write_text("1 Ana left.\nWho left?")
    with pytest.raises(UserError, match=r"qa1_name_test.txt in .*broken.tar, line 2"):
        splits(f"data.path={shutil.make_archive(tmp_path / 'broken', 'tar', folder)}")


@pytest.mark.parametrize("tasks", ["0", "21", "[]", "some", "true"])
def test_unknown_tasks_are_refused(tasks):
    with pytest.raises(UserError, match=r"data\.tasks: expected a number from 1 to 20"):
        plans_for(["task=babi", "data=babi", f"data.tasks={tasks}"])


def test_the_download_falls_back_on_the_second_mirror(archive, tmp_path):
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        urls = [f"http://127.0.0.1:{server.server_port}/{name}" for name in ("absent", archive.name)]
        mirrors = ",".join(f"{{url:'{url}',sha256:'{digest}'}}" for url in urls)
        try:
            fetched = splits(f"data.downloads.archive.mirrors=[{mirrors}]", f"cache_dir={tmp_path / 'cache'}")
        finally:
            server.shutdown()
    assert fetched == splits(f"data.path={archive}")


@pytest.mark.real_data
@pytest.mark.parametrize(("task", "answers", "longest", "majority"), [(7, 4, 52, 48.8), (19, 12, 5, 6.6)])
def test_the_real_files_match_independent_counts(real_data, task, answers, longest, majority):
    found = splits(f"data.path={next((real_data / 'babi').glob('*.tar*'))}", f"data.tasks={task}")
    training = [example.answer for example in found["train"] + found["validation"]]
    assert (len(training), len(found["test"]), len(set(training))) == (10_000, 1_000, answers)
    assert max(len(example.story) for examples in found.values() for example in examples) == longest
    commonest = max(set(training), key=training.count)
    assert sum(example.answer == commonest for example in found["test"]) == round(10 * majority)
