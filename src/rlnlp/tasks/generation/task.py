"""Generation's data, network, rewards and scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import batched
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar, override

import torch
from torch import Tensor

from rlnlp.data.cache import Cache
from rlnlp.data.corpus import Batch, Corpus
from rlnlp.data.files.records import Reading
from rlnlp.data.files.streams import Identifiers, Input, Stream
from rlnlp.data.splitting import evenly_spaced
from rlnlp.errors import UserError
from rlnlp.metrics.dialogue import distinct
from rlnlp.nn.generation.beam_search import beam_search, best_of_beam
from rlnlp.nn.generation.sampling import pick_greedy, pick_sampled
from rlnlp.nn.pretrained import identify_encoder
from rlnlp.runs.plan import SPLITS, FileData, RewardSettings, TrainerSettings
from rlnlp.tasks.generation import assets
from rlnlp.tasks.generation.data.corpora import corpus_records, file_records, other_language
from rlnlp.tasks.generation.data.demo import demo_prompts
from rlnlp.tasks.generation.data.hub import locate_splits
from rlnlp.tasks.generation.data.prompts import Prompt, parse_prompt, with_every_column
from rlnlp.tasks.generation.network import Generator
from rlnlp.tasks.generation.policy import Completions
from rlnlp.tasks.generation.rewards.built_in import BuiltInRewards
from rlnlp.tasks.generation.rewards.references import corpus_scores
from rlnlp.tasks.generation.spec import GENERATION, GenerationSettings, Multi30k, PromptFiles
from rlnlp.tasks.generation.tokens import Tokens, text_of
from rlnlp.training.evaluation import predict
from rlnlp.training.seeding import seeded
from rlnlp.training.step.rewards import RewardChoice, TaskReward
from rlnlp.training.step.user_reward import RewardError
from rlnlp.training.task import Act, Evaluation, Prediction, Task


class Generation(Task[Prompt, GenerationSettings]):
    """Completes a prompt. It is scored by the reward that it is trained on, on held-out prompts."""

    example_class = Prompt
    output = "completion"
    headline = "reward"
    scorer: ClassVar = {"name": "reward"}
    rewards: ClassVar[dict[str, Any]] = dict.fromkeys(GENERATION.rewards)  # see `python_reward`
    takes_trl_rewards = True
    _reward_choice: RewardChoice | TaskReward = None

    @override
    def stream(self, rows: Input, labelled: bool = False) -> Stream[Prompt]:
        """No row needs a label, since the reward alone may judge it."""
        data = self.data if isinstance(self.data, PromptFiles) else PromptFiles(name="files")
        records = file_records(rows, data, data.prompt_column) if isinstance(rows, Path) else iter(rows)
        used = Identifiers()
        for record in corpus_records(records, data):
            # `predict` takes plain prompts too, whatever the training data called them.
            is_plain = "prompt" in record.fields and data.prompt_column.casefold() not in record.fields
            column = "prompt" if is_plain else data.prompt_column
            yield parse_prompt(record, used.of(record), column, data.completion_column)
        if isinstance(rows, Path) and not used.count:
            raise UserError(f"{rows} holds no examples.")
        return []

    @override
    def read(self, rows: Input, labelled: bool) -> Reading[Prompt]:
        examples, notes = super().read(rows, labelled)
        return Reading(with_every_column(examples), notes)

    @override
    def set_reading(self, settings: Mapping[str, Any]) -> None:
        if others := {key: value for key, value in settings.items() if not key.endswith("_column")}:
            super().set_reading(others)
        data = self.data if isinstance(self.data, PromptFiles) else PromptFiles(name="files")
        self.data = type(data).checked(data.model_dump() | dict(settings), "data")

    @override
    def locate(self, data: FileData, cache: Cache) -> dict[str, Path]:
        assert isinstance(data, PromptFiles)
        paths = locate_splits(data, cache)
        if "train" not in paths:
            raise UserError(f"data={data.name} needs data.train=FILE.")
        if isinstance(data, Multi30k):  # the other language's files are listed so that a change in them is noticed too
            paths |= {f"{split}, other": other for split, path in paths.items() if (other := other_language(path))}
        return paths

    @override
    def read_splits(self, data: FileData, paths: dict[str, Path]) -> dict[str, Reading[Prompt]]:
        assert isinstance(data, PromptFiles)
        self.data = data
        splits = super().read_splits(data, {split: path for split, path in paths.items() if split in SPLITS})
        found = {"prompt", "completion", *map(str.casefold, splits["train"].examples[0].columns)}
        for key, column in {"prompt_column": data.prompt_column, "completion_column": data.completion_column}.items():
            if column.casefold() not in found:
                raise UserError(f"data.{key}={column} is not a column of {paths['train']}.")
        return splits

    @override
    def scored(self, examples: list[Prompt]) -> Reading[Prompt]:
        limit = self.data.max_held_out if isinstance(self.data, PromptFiles) else None
        if not limit or len(examples) <= limit:
            return Reading(examples, [])
        note = f"{limit:,} evenly spaced prompts of {len(examples):,} are scored, as data.max_held_out says"
        return Reading(evenly_spaced(examples, limit), [note])

    @override
    def trainable(self, examples: list[Prompt]) -> Reading[Prompt]:
        """CommonGen has several sentences for a set of concepts, and a supervised stage imitates them all."""
        if not self.data or self.data.name != "commongen":
            return Reading(examples, [])
        rows = []
        for example in examples:
            rows += [replace(example, completion=sentence) for sentence in example.references] or [example]
        return Reading(rows, [])

    @override
    def demo(self, count: int, seed: int) -> list[Prompt]:
        return demo_prompts(count, seed)

    @override
    def identify_assets(self) -> Any:
        return identify_encoder(self.settings.pretrained) if self.settings.pretrained else None

    @override
    def save_assets(self, train: Sequence[Prompt], cache: Cache) -> None:
        if self.settings.pretrained:
            assets.save_pretrained(self.settings.pretrained, self.folder)
        elif isinstance(self.data, PromptFiles):  # a data module's settings have not been through `spec.check`
            raise UserError(f"data={self.data.name} needs a language model. Name it in the model setting `pretrained`.")
        else:
            assets.save_tiny_model(train, self.folder)

    @override
    def encode(self, examples: Sequence[Prompt]) -> Corpus:
        return self.tokens.encode(examples)

    @override
    def network(self) -> Generator:
        return Generator(self.settings, self.folder, self.tokens)

    @override
    def act(self, network: Generator, batch: Batch) -> Act:
        """The module adds the supervised loss and a critic's features, if its method needs them."""
        return Act(self.policy(network, batch), None, None)

    def policy(self, network: Generator, batch: Batch, is_reference: bool = False) -> Completions:
        return Completions(network, text_of(batch, "prompt"), self.settings, is_reference)

    @override
    def decode(self, network: Generator, batch: Batch, examples: Sequence[Prompt]) -> Tensor:
        settings, model, prompts = self.settings, network.language_model, text_of(batch, "prompt")
        if settings.decoding == "greedy":
            return self.policy(network, batch).generate(pick_greedy)
        if settings.decoding == "sampling":
            return self._sample(network, batch, examples)
        tokens, log_probs = beam_search(model, prompts, settings.max_new_tokens, settings.beam)
        return best_of_beam(tokens, log_probs, model.end, settings.length_penalty)[:, None]

    @override
    def predictions(self, examples: Sequence[Prompt], batch: Batch, outcomes: Tensor) -> list[list[Prediction]]:
        ids = self.tokens.ids_of(outcomes.flatten(0, 1))
        rows = [
            {"completion": text, "tokens": len(own), "truncated": own[-1] != self.tokens.end}
            for text, own in zip(self.tokens.strings(ids), ids, strict=True)
        ]
        return [list(group) for group in batched(rows, outcomes.shape[1])]

    @override
    def python_reward(self, name: str) -> Any:
        return self._built_in_rewards.function(name)

    @override
    def trl_arguments(self, examples: Sequence[Prompt], outcomes: Tensor) -> dict[str, list[Any]]:
        ids = self.tokens.ids_of(outcomes.flatten(0, 1))
        rows = [example for example in examples for _ in range(outcomes.shape[1])]
        completions = [
            text if isinstance(example.prompt, str) else [{"role": "assistant", "content": text}]
            for example, text in zip(rows, self.tokens.strings(ids), strict=True)
        ]
        names = dict.fromkeys(name for example in examples for name in example.columns)
        columns = {name: [example.columns.get(name) for example in rows] for name in names}
        prompts = [example.prompt for example in rows]
        return {**columns, "prompts": prompts, "completions": completions, "completion_ids": ids}

    @override
    def score_by(self, reward: RewardChoice | TaskReward) -> None:
        self._reward_choice = reward

    @override
    def references(self, example: Prompt) -> list[str]:
        return example.references

    @override
    def prompt(self, example: Prompt) -> str:
        return example.text

    @torch.no_grad()
    def judge(self, network: Generator, batch: Batch, examples: Sequence[Prompt]) -> list[Prediction]:
        """Each example's prediction, with its rewards and the KL of a sample from the reference model."""
        if not isinstance(self._reward_choice, TaskReward):
            self._reward_choice = TaskReward(self, self._reward_choice)
        outcomes = self.decode(network, batch, examples)
        rewards = self._reward_choice.for_scores(network, batch, examples, outcomes)
        samples = outcomes if self.settings.decoding == "sampling" else self._sample(network, batch, examples)
        divergences = [0.0] * len(examples)
        if network.is_trained:
            own = self.policy(network, batch).score(samples).log_probs
            reference = self.policy(network, batch, is_reference=True).score(samples).log_probs
            divergences = (own - reference).sum((1, 2)).tolist()
        rows = zip(self.predictions(examples, batch, outcomes), rewards, divergences, strict=True)
        return [prediction | reward | {"kl": kl} for (prediction,), reward, kl in rows]

    @override
    def evaluate(
        self, network: Generator, corpus: Corpus, examples: Sequence[Prompt], trainer: TrainerSettings
    ) -> Evaluation:
        predictions = predict(self, network, corpus, examples, trainer, self.judge)
        return Evaluation(predictions, self.score(predictions, examples))

    @override
    def score(self, predictions: Sequence[Prediction], examples: Sequence[Prompt]) -> dict[str, float]:
        """`predictions` come from `judge`. A reward's mean is over the rows that it applies to."""
        scores = {}
        for name in (name for name in predictions[0] if name.startswith("reward")):
            if values := [row[name] for row in predictions if row[name] is not None]:
                scores[name] = fmean(values)
        if "reward" not in scores:
            raise RewardError("Every reward returned None for every held-out prompt, so there is no score.")
        texts = [row["completion"] for row in predictions]
        scores |= {name: fmean(row[name] for row in predictions) for name in ("kl", "tokens")}
        scores["truncated"] = 100 * fmean(row["truncated"] for row in predictions)
        scores |= {f"distinct_{n}": distinct(texts, n) for n in (1, 2)}
        if all(example.references for example in examples):
            scores |= corpus_scores(texts, [example.references for example in examples])
        return scores

    @override
    def describe_scorer(self, examples: Sequence[Prompt]) -> dict[str, Any]:
        """Two runs' rewards can be compared only if they are the same reward."""
        choice = self._reward_choice
        settings = choice.settings if isinstance(choice, TaskReward) else choice
        if not isinstance(settings, RewardSettings):
            return self.scorer
        described = self.scorer | {"weights": settings.weights | settings.function_weights_by_name}
        if settings.options:
            described["options"] = settings.options
        if "classifier" in settings.weights:
            classifier = identify_encoder(self.settings.classifier)
            described |= {"classifier": classifier, "label": self.settings.classifier_label}
        return described

    @override
    def export(self, network: Generator, folder: Path) -> None:
        network.export(folder)

    @cached_property
    def tokens(self) -> Tokens:
        return Tokens(self.folder, self.settings)

    @cached_property
    def _built_in_rewards(self) -> BuiltInRewards:
        return BuiltInRewards(self.settings, self.accelerator, lambda: self.tokens)

    def _sample(self, network: Generator, batch: Batch, examples: Sequence[Prompt]) -> Tensor:
        """The same weights give the same samples for the same batch, whatever came before."""
        with seeded(batch["prompt"].device, "evaluation", [example.id for example in examples]):
            return self.policy(network, batch).generate(pick_sampled)
