"""Summarization's data, networks and scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, override

import numpy as np
from torch import Tensor

from rlnlp.core import Candidates, Method, Reward
from rlnlp.core.shapes import check_pair
from rlnlp.data.cache import Cache
from rlnlp.data.corpus import Axis, Batch, Corpus
from rlnlp.data.downloads import fetch
from rlnlp.data.files.records import Reading
from rlnlp.data.files.streams import Input, Stream, counted, event_notes
from rlnlp.data.vectors.word_vectors import WordVectors, identify_vectors, save_vectors
from rlnlp.errors import UserError
from rlnlp.nn.pretrained import identify_encoder, save_encoder
from rlnlp.runs.plan import FileData
from rlnlp.tasks.summarization.data import corpora
from rlnlp.tasks.summarization.data.demo import demo_articles
from rlnlp.tasks.summarization.data.reader import Article, Columns, stream_articles
from rlnlp.tasks.summarization.encoding.cues import sentence_cues
from rlnlp.tasks.summarization.encoding.overlap import overlap_corpus
from rlnlp.tasks.summarization.encoding.words import word_corpus
from rlnlp.tasks.summarization.losses import best_extract_loss, label_loss
from rlnlp.tasks.summarization.models.embeddings import SentenceEmbedder
from rlnlp.tasks.summarization.models.network import Extracts, Summarizer
from rlnlp.tasks.summarization.models.refresh import FrozenEncoder, WordEncoder
from rlnlp.tasks.summarization.rewards import REWARDS, SHORTLIST, find_candidates
from rlnlp.tasks.summarization.scoring import Scorer, in_order
from rlnlp.tasks.summarization.selection import without_repeated_trigrams
from rlnlp.tasks.summarization.spec import ExtractScorerSettings, PretrainedSettings, RankerSettings, RefreshSettings
from rlnlp.training.task import Act, Prediction, Task, build_network


class Summarization(Task[Article, RefreshSettings | PretrainedSettings | ExtractScorerSettings]):
    """Summarizes an article by choosing some of its sentences."""

    example_class = Article
    output = "summary"
    headline = "rouge"
    scorer: ClassVar = {"name": "rouge-score", "stemming": True, "mean_of": "rouge1+rouge2+rougeLsum"}
    rewards: ClassVar = REWARDS

    @override
    def stream(self, rows: Input, labelled: bool = False) -> Stream[Article]:
        return stream_articles(rows, labelled, *self._layouts)

    @override
    def set_reading(self, settings: Mapping[str, Any]) -> None:
        if fixed := sorted(settings.keys() - corpora.LAYOUT_KEYS):
            choices = ", ".join(f"data.{key}" for key in sorted(corpora.LAYOUT_KEYS))
            raise UserError(f"data.{fixed[0]} cannot be set after training. You can set: {choices}.")
        self._layouts = self._layouts_with(settings)

    @override
    def demo(self, count: int, seed: int) -> list[Article]:
        return demo_articles(count, seed)

    @override
    def document(self, example: Article) -> str:
        return " ".join(example.sentences)

    @override
    def model_input(self, example: Article) -> str:
        return self.document(example)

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
        settings, limit = self.settings, self.settings.max_sentences
        corpus = overlap_corpus(examples, limit, settings.rouge_tokenizer)
        texts = [article.sentences[:limit] for article in examples]
        lengths, per_sentence = [len(text) for text in texts], {}
        if isinstance(settings, PretrainedSettings):
            per_sentence["embedding"], is_cut = self._embedder([sentence for text in texts for sentence in text])
            lost_words = np.array([own.any() for own in np.split(is_cut, np.cumsum(lengths)[:-1])])
        else:
            words, lost_words = word_corpus(examples, self._vectors, limit, settings.max_words)
            corpus = replace(corpus, axes=words.axes | corpus.axes, tables=words.tables)
        if isinstance(settings, RankerSettings) and settings.cues:
            per_sentence["cues"] = np.concatenate([sentence_cues(text, settings.max_words) for text in texts])
        corpus.axes["sentence"].values.update(Axis.of(lengths, None, **per_sentence).values)
        lost_sentences = np.array([len(article.sentences) > limit for article in examples])
        events = {
            _wording(f"read only as far as model.max_sentences={limit}"): int(lost_sentences.sum()),
            _wording(f"cut within a sentence, by model.max_words={settings.max_words}"): int(lost_words.sum()),
        }
        if settings.rouge_tokenizer == "english":
            state = "not in English, and ROUGE drops accented letters unless model.rouge_tokenizer=auto"
            events[_wording(state)] = sum(article.tokenizer("auto") == "unicode" for article in examples)
        return replace(corpus, notes=event_notes(events), cut=int((lost_sentences | lost_words).sum()))

    @override
    def target_settings(self, method: Method) -> dict[str, Any] | None:
        if isinstance(method.estimator, Candidates):
            return {"p": method.estimator.p, "m": self.settings.sentences, "k": method.estimator.k}
        needs_labels = "supervised" in method.objective.terms and not isinstance(self.settings, ExtractScorerSettings)
        return {"p": SHORTLIST, "m": self.settings.sentences, "k": 1} if needs_labels else None

    @override
    def targets(self, batch: Batch, reward: Reward, **settings: Any) -> dict[str, Tensor]:
        return find_candidates(batch, reward, **settings)

    @override
    def network(self) -> Summarizer:
        settings = self.settings
        vector_size = (self._embedder if isinstance(settings, PretrainedSettings) else self._vectors).size
        supplied: dict[str, Any] = {"extracts": Extracts(settings.sentences, settings.table_sentences)}
        if isinstance(settings, PretrainedSettings):
            supplied["sentence_encoder"] = FrozenEncoder(vector_size)
        elif isinstance(settings, RefreshSettings):
            supplied["sentence_encoder"] = WordEncoder(vector_size, settings)
        return build_network(settings, vector_size=vector_size, **supplied)

    @override
    def act(self, network: Summarizer, batch: Batch, supervised: bool = True) -> Act:
        """An extract is an action. `supervised=False` skips the extract scorer's supervised loss, which is costly."""
        policy, document = check_pair(network(batch), f"{type(network).__name__}.forward", "a policy and the features")
        loss = None
        if supervised and isinstance(self.settings, ExtractScorerSettings):
            loss = best_extract_loss(policy, batch)
        elif "candidates" in batch and isinstance(self.settings, RankerSettings):
            is_collective = self.settings.labels == "collective"
            loss = label_loss(policy, batch["candidates"][:, 0] if is_collective else batch["best_sentences"])
        return Act(policy, loss, document)

    @override
    def decode(self, network: Summarizer, batch: Batch, examples: Sequence[Article]) -> Tensor:
        policy, _ = network(batch)
        if self.settings.trigram_blocking:
            return without_repeated_trigrams(
                policy, examples, self.settings.max_sentences, self.settings.rouge_tokenizer
            )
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
    def action(self, prediction: Prediction) -> tuple[int, ...]:
        return tuple(prediction["positions"])

    @override
    def references(self, example: Article) -> list[list[str]]:
        return [list(reference) for reference in example.references]

    @override
    def prompt(self, example: Article) -> str:
        return " ".join(example.sentences[:1])

    @override
    def score(self, predictions: Sequence[Prediction], examples: Sequence[Article]) -> dict[str, float]:
        return self._scorer([prediction["positions"] for prediction in predictions], examples)

    @override
    def describe_scorer(self, examples: Sequence[Article]) -> dict[str, Any]:
        tokenizers = {article.tokenizer(self.settings.rouge_tokenizer) for article in examples}
        described = self.scorer | {"tokenizer": "+".join(sorted(tokenizers))}
        has_several = any(len(article.references) > 1 for article in examples)
        return described | ({"references": "best"} if has_several else {})

    @cached_property
    def _layouts(self) -> list[Columns]:
        return self._layouts_with({})

    def _layouts_with(self, typed: Mapping[str, Any]) -> list[Columns]:
        """Return the column layout that the model was trained on, and then the usual one."""
        trained = self.data.model_dump(include=corpora.LAYOUT_KEYS) if self.data else {}
        return [
            corpora.ArticleFiles.checked({"name": "files", **own, **typed}, "data").columns for own in (trained, {})
        ]

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.settings.sentences, self.settings.max_sentences, self.settings.rouge_tokenizer)

    @cached_property
    def _vectors(self) -> WordVectors:
        return WordVectors(self.folder / "vectors")

    @cached_property
    def _embedder(self) -> SentenceEmbedder:
        # A word is about one and a half subword tokens.
        return SentenceEmbedder(self.folder / "encoder", 2 * self.settings.max_words, self.accelerator)


def _wording(state: str) -> tuple[str, str]:
    return f"article is {state}", f"articles are {state}"
