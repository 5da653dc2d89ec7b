"""The settings of summarization data, and how each split's articles are found and read."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from rlnlp.data.files.records import Reading, read_lines
from rlnlp.errors import UserError
from rlnlp.runs.plan import SPLITS, Download, FileData
from rlnlp.tasks.summarization.data.pairs import target_file
from rlnlp.tasks.summarization.data.reader import Article, Columns, parse_articles, read_articles
from rlnlp.tasks.summarization.data.stories import archive_records, story_files


class ArticleFiles(FileData):
    """The settings of `data=files`."""

    article_column: str | None = None
    summary_column: str | None = None
    several_references: bool | None = None

    @property
    def columns(self) -> Columns:
        return Columns(self.article_column, self.summary_column, self.several_references)


LAYOUT_KEYS = ArticleFiles.model_fields.keys() - FileData.model_fields.keys()


class CnnDailyMail(ArticleFiles):
    """The settings of `data=cnn_dailymail`."""

    source: Literal["cnn", "dailymail", "both"] = "cnn"

    @property
    def archives(self) -> tuple[str, ...]:
        return ("cnn", "dailymail") if self.source == "both" else (self.source,)


def locate(data: FileData, fetch: Callable[[Download], Path]) -> dict[str, Path]:
    """Every file that the data comes from. A folder is listed story by story, so that each can be fingerprinted."""
    local = data.local_paths()
    paths: dict[str, Path] = {}
    for split, path in local.items():
        paths |= {f"{split}/{file.name}": file for file in story_files(path)} if path.is_dir() else {split: path}
        if (target := target_file(path)) and target.is_file():
            paths[f"{split}/summaries"] = target
    if not isinstance(data, CnnDailyMail):
        if "train" not in local:
            raise UserError(f"data={data.name} needs data.train=FILE.")
        return paths
    if url_lists := [f"{split}_urls" for split in SPLITS if split not in local]:
        paths |= {name: fetch(data.downloads[name]) for name in (*url_lists, *data.archives)}
    return paths


def read_splits(data: FileData, paths: dict[str, Path]) -> dict[str, Reading[Article]]:
    """The articles in the files that `locate` found, by split."""
    columns = data.columns if isinstance(data, ArticleFiles) else Columns()
    splits = {split: read_articles(path, True, columns) for split, path in data.local_paths().items()}
    if isinstance(data, CnnDailyMail):
        for reading in splits.values():
            reading.notes.append("local data is read whole: data.source only selects among the downloads")
        if url_lists := {split: paths[f"{split}_urls"] for split in SPLITS if split not in splits}:
            splits |= _read_release([paths[name] for name in data.archives], url_lists)
    return {split: splits[split] for split in SPLITS if split in splits}


def _read_release(archives: list[Path], url_lists: dict[str, Path]) -> dict[str, Reading[Article]]:
    """Read each split in its list's order.

    The lists name both newspapers' stories, so those not in the archives are skipped.
    """
    listed = {split: _story_ids(path) for split, path in url_lists.items()}
    wanted = {identifier for identifiers in listed.values() for identifier in identifiers}
    stories = {record.fields["id"]: record for path in archives for record in archive_records(path, wanted)}
    splits = {}
    for split, identifiers in listed.items():
        # Popping frees each raw text once its sentences exist.
        splits[split] = parse_articles((stories.pop(name) for name in identifiers if name in stories), labelled=True)
        if not splits[split].examples:
            raise UserError(f"No story listed in {url_lists[split]} is in {' or '.join(map(str, archives))}.")
    return splits


def _story_ids(url_list: Path) -> list[str]:
    urls = (line.strip() for _, line in read_lines(url_list))
    return [hashlib.sha1(url.encode(), usedforsecurity=False).hexdigest() for url in urls if url]
