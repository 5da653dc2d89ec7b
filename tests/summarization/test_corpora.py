import hashlib
import io
import tarfile
from pathlib import Path

import pytest
import yaml

from rlnlp.config.composing import CONFIG_DIR
from rlnlp.data.files.records import fingerprint
from rlnlp.errors import UserError
from rlnlp.tasks.summarization.data.corpora import ArticleFiles, CnnDailyMail, locate, read_splits

LISTS = {
    "train": ["cnn/2", "dailymail/1", "cnn/1"],
    "val": ["dailymail/2", "cnn/3"],
    "test": ["cnn/4", "dailymail/3"],
}


def release(**overrides):
    settings = yaml.safe_load(Path(CONFIG_DIR, "data/cnn_dailymail.yaml").read_text())
    del settings["size"]
    return CnnDailyMail(**settings | overrides)


@pytest.fixture
def fetch(tmp_path):
    """Stands in for the downloads: each story's text is its own address."""
    for split, urls in LISTS.items():
        (tmp_path / f"all_{split}.txt").write_text("\n".join(urls))
    for source in ("cnn", "dailymail"):
        with tarfile.open(tmp_path / f"{source}_stories.tgz", "w:gz") as archive:
            for url in (f"{source}/{number}" for number in range(1, 6)):
                story = f"{url}\n\n@highlight\n\nShort".encode()
                member = tarfile.TarInfo(f"./{source}/stories/{hashlib.sha1(url.encode()).hexdigest()}.story")
                member.size = len(story)
                archive.addfile(member, io.BytesIO(story))
    return lambda download: tmp_path / download.file


def refuse_to_fetch(download):
    pytest.fail(f"{download.file} is not needed")


@pytest.mark.parametrize("source", ["cnn", "dailymail", "both"])
def test_splits_follow_the_lists_for_the_chosen_source(tmp_path, fetch, source):
    data = release(source=source)
    before = set(tmp_path.rglob("*"))
    paths = locate(data, fetch)
    splits = read_splits(data, paths)
    assert list(splits) == ["train", "validation", "test"]
    for reading, urls in zip(splits.values(), LISTS.values(), strict=True):
        assert [a.sentences for a in reading.examples] == [(url,) for url in urls if source in ("both", url[:-2])]
    assert len(paths) == (5 if source == "both" else 4)
    assert set(tmp_path.rglob("*")) == before


def test_a_local_file_replaces_the_download_of_its_split(tmp_path, fetch):
    local = tmp_path / "mine.csv"
    local.write_text("article,highlights\nMine. All mine.,Short")
    data = release(train=str(local))
    splits = read_splits(data, locate(data, fetch))
    assert [reading.examples[0].sentences[0] for reading in splits.values()] == ["Mine.", "cnn/3", "cnn/4"]
    assert "data.source" in splits["train"].notes[0]
    everything = dict.fromkeys(splits, str(local))
    assert locate(release(**everything), refuse_to_fetch) == dict.fromkeys(splits, local)


def test_a_cut_archive_is_refused(tmp_path, fetch):
    archive = tmp_path / "cnn_stories.tgz"
    archive.write_bytes(archive.read_bytes()[:200])
    with pytest.raises(UserError, match=r"cnn_stories\.tgz"):
        read_splits(release(), locate(release(), fetch))


def test_a_split_without_stories_is_refused(tmp_path, fetch):
    (tmp_path / "all_test.txt").write_text("elsewhere/1")
    with pytest.raises(UserError, match=r"No story listed in .*all_test\.txt"):
        read_splits(release(), locate(release(), fetch))


def test_every_story_of_a_folder_can_be_fingerprinted(tmp_path):
    data = ArticleFiles(name="files", train=str(tmp_path))
    with pytest.raises(UserError, match=r"holds no \.story files"):
        locate(data, refuse_to_fetch)
    for name in "ab":
        (tmp_path / f"{name}.story").write_text(f"{name}\n@highlight\nShort")
    paths = locate(data, refuse_to_fetch)
    assert len({fingerprint(path) for path in paths.values()}) == 2
    assert [article.id for article in read_splits(data, paths)["train"].examples] == ["a", "b"]


def test_files_are_read_by_their_named_columns(tmp_path):
    (tmp_path / "a.csv").write_text("Body,TLDR\nLong,Short")
    data = ArticleFiles(name="files", train=str(tmp_path / "a.csv"), article_column="Body", summary_column="tldr")
    assert read_splits(data, locate(data, refuse_to_fetch))["train"].examples[0].summary == ("Short",)


def test_files_need_a_training_file():
    with pytest.raises(UserError, match=r"needs data\.train"):
        locate(ArticleFiles(name="files"), refuse_to_fetch)
