"""Summarization's data, networks and scores."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, override

from torch import Tensor

from rlnlp.core import Reward
from rlnlp.data.cache import Cache
from rlnlp.data.corpus import Axis, Batch, Corpus
from rlnlp.data.downloads import fetch
from rlnlp.data.files import Reading
from rlnlp.data.streams import Input, Stream, counted
from rlnlp.data.vectors import WordVectors, identify_vectors, save_vectors
from rlnlp.nn.pretrained import identify_encoder, save_encoder
from rlnlp.runs.plan import FileData, Stage
from rlnlp.tasks.summarization import corpora
from rlnlp.tasks.summarization.demo import demo_articles
from rlnlp.tasks.summarization.embeddings import SentenceEmbedder
from rlnlp.tasks.summarization.extract_scorer import ExtractScorer
from rlnlp.tasks.summarization.overlap import overlap_corpus
from rlnlp.tasks.summarization.reader import Article, Columns, stream_articles
from rlnlp.tasks.summarization.refresh import FrozenEncoder, Refresh, WordEncoder
from rlnlp.tasks.summarization.rewards import REWARDS, SHORTLIST, find_candidates
from rlnlp.tasks.summarization.scoring import Scorer, in_order
from rlnlp.tasks.summarization.selection import without_repeated_trigrams
from rlnlp.tasks.summarization.spec import ExtractScorerSettings, PretrainedSettings, RefreshSettings
from rlnlp.tasks.summarization.words import word_corpus
from rlnlp.training.task import Prediction, Task


class Summarization(Task[Article, RefreshSettings | PretrainedSettings | ExtractScorerSettings]):
    example_class = Article
    output = "summary"
    headline = "rouge"
    scorer: ClassVar = {"name": "rouge-score", "stemming": True, "rougeL": "summary level"}
    rewards: ClassVar = REWARDS

    @override
    def stream(self, rows: Input, labelled: bool = False) -> Stream[Article]:
        return stream_articles(rows, labelled, self._columns)

    @override
    def demo(self, count: int, seed: int) -> list[Article]:
        return demo_articles(count, seed)

    @override
    def document(self, example: Article) -> str:
        return " ".join(example.sentences)

    @override
    def locate(self, data: FileData, cache: Cache) -> dict[str, Path]:
        return corpora.locate(data, partial(fetch, cache=cache))

    @override
    def read_splits(self, data: FileData, paths: dict[str, Path]) -> dict[str, Reading[Article]]:
        return corpora.read_splits(data, paths)

    @override
    def trainable(self, examples: list[Article]) -> Reading[Article]:
        kept = [article for article in examples if article.sentences and article.summary]
        notes = counted(
            len(examples) - len(kept),
            "article is left out, as it or its summary is empty",
            "articles are left out, as they or their summaries are empty",
        )
        return Reading(kept, notes)

    @override
    def identify_assets(self) -> Any:
        if isinstance(self.settings, PretrainedSettings):
            return identify_encoder(self.settings.encoder)
        return identify_vectors(self.settings.vectors)

    @override
    def save_assets(self, train: Sequence[Article], cache: Cache) -> None:
        if isinstance(self.settings, PretrainedSettings):
            save_encoder(self.settings.encoder, self.folder / "encoder")
        else:
            save_vectors(self.settings.vectors, self.folder / "vectors", cache)

    @override
    def encode(self, examples: Sequence[Article]) -> Corpus:
        limit = self.settings.max_sentences
        axes = overlap_corpus(examples, limit).axes
        long = sum(len(article.sentences) > limit for article in examples)
        notes = [f"{long:,} articles are read only as far as model.max_sentences={limit}"] if long else []
        if isinstance(self.settings, PretrainedSettings):
            vectors = self._embedder([sentence for article in examples for sentence in article.sentences[:limit]])
            embedded = Axis.of(axes["sentence"].lengths.numpy(), embedding=vectors)
            axes["sentence"].values.update(embedded.values)
            return Corpus(axes, notes=notes)
        words = word_corpus(examples, self._vectors, limit, self.settings.max_words)
        return Corpus(words.axes | axes, tables=words.tables, notes=notes)

    @override
    def target_settings(self, stage: Stage) -> dict[str, Any] | None:
        if stage.estimator and stage.estimator.name == "candidates":
            return {"p": stage.estimator.p, "m": self.settings.sentences, "k": stage.estimator.k}
        needs_labels = stage.objective.name != "rl" and not isinstance(self.settings, ExtractScorerSettings)
        return {"p": SHORTLIST, "m": self.settings.sentences, "k": 1} if needs_labels else None

    @override
    def targets(self, batch: Batch, reward: Reward, **settings: Any) -> dict[str, Tensor]:
        return find_candidates(batch, reward, **settings)

    @override
    def network(self) -> Refresh | ExtractScorer:
        if isinstance(self.settings, ExtractScorerSettings):
            return ExtractScorer(self._vectors.size, self.settings)
        if isinstance(self.settings, PretrainedSettings):
            return Refresh(FrozenEncoder(self._embedder.size), self.settings)
        return Refresh(WordEncoder(self._vectors.size, self.settings), self.settings)

    @override
    def decode(self, network: Refresh | ExtractScorer, batch: Batch, examples: Sequence[Article]) -> Tensor:
        policy = network(batch).policy
        if self.settings.trigram_blocking:
            return without_repeated_trigrams(policy, examples, self.settings.max_sentences)
        return policy.greedy().outcomes

    @override
    def predictions(self, examples: Sequence[Article], batch: Batch, outcomes: Tensor) -> list[list[Prediction]]:
        return [
            [
                {"summary": [article.sentences[n] for n in extract], "positions": extract}
                for extract in map(in_order, row)
            ]
            for article, row in zip(examples, outcomes.tolist(), strict=True)
        ]

    @override
    def references(self, example: Article) -> list[list[str]]:
        return [list(example.summary)]

    @override
    def prompt(self, example: Article) -> str:
        return " ".join(example.sentences[:1])

    @override
    def score(self, predictions: Sequence[Prediction], examples: Sequence[Article]) -> dict[str, float]:
        return self._scorer([prediction["positions"] for prediction in predictions], examples)

    @property
    def _columns(self) -> Columns:
        return self.data.columns if isinstance(self.data, corpora.ArticleFiles) else Columns()

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.settings.sentences, self.settings.max_sentences)

    @cached_property
    def _vectors(self) -> WordVectors:
        return WordVectors(self.folder / "vectors")

    @cached_property
    def _embedder(self) -> SentenceEmbedder:
        # A word is about one and a half pieces.
        return SentenceEmbedder(self.folder / "encoder", 2 * self.settings.max_words, self.accelerator)
