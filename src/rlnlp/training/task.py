"""What a task brings: reading, encoding, a network, a policy, decoding and scoring. It needs no Lightning."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from rlnlp.core import Method, Policy, Reward
from rlnlp.data.cache import Cache, link_tree
from rlnlp.data.corpus import Batch, Corpus
from rlnlp.data.downloads import fetch
from rlnlp.data.files.records import Reading, Record, read_records
from rlnlp.data.files.streams import Identifiers, Input, Stream, gather
from rlnlp.errors import UserError
from rlnlp.plugins import own_code, own_files
from rlnlp.runs.plan import SPLITS, DataSettings, FileData, ModelSettings, TrainerSettings
from rlnlp.training.evaluation import predict
from rlnlp.training.spec import TARGET, NetworkSettings

type Prediction = dict[str, Any]


class Act(NamedTuple):
    """What a network makes of a batch."""

    policy: Policy
    supervised: Tensor | None  # [B] the task's own loss; a stage that has no use for it may go without
    features: Tensor | None  # [B, network.feature_size], for a critic


class Chosen(NamedTuple):
    settings: dict[str, Any]
    notes: list[str]


class Evaluation(NamedTuple):
    predictions: list[Prediction]
    scores: dict[str, float]


class Task[Example, Model: ModelSettings](ABC):
    """`folder` holds the model's assets: whatever it needs besides trained weights, such as a vocabulary."""

    example_class: ClassVar[type]  # a dataclass of plain values, with an `id`
    output: ClassVar[str]  # the key of a prediction that holds its text
    headline: ClassVar[str]  # the score that picks checkpoints; higher is better
    scorer: ClassVar[dict[str, Any]] = {}  # runs are only compared if this agrees
    # Batch and outcomes -> [B, A] between 0 and 1, with no waiting for the host. The default comes first.
    rewards: ClassVar[dict[str, Callable[[Batch, Tensor], Tensor]]]

    def __init__(
        self, settings: Model, folder: Path, data: DataSettings | None = None, accelerator: str = "auto"
    ) -> None:
        self.accelerator = accelerator  # for encoding, if that runs a network
        self.settings = settings
        self.data = data  # what the model was trained on, which may say how its files are laid out
        self.folder = folder

    def parse(self, record: Record, identifier: str, labelled: bool) -> Example:
        """One row of JSON lines, a JSON array or Parquet. A task with other formats writes `stream` instead."""
        raise NotImplementedError(f"{type(self).__name__} needs a `parse` method")

    def stream(self, rows: Input, labelled: bool = False) -> Stream[Example]:
        """The examples in a file, or in records that are already in memory, one at a time."""
        used = Identifiers()
        for record in read_records(rows) if isinstance(rows, Path) else rows:
            yield self.parse(record, used.of(record), labelled)
        if isinstance(rows, Path) and not used.count:
            raise UserError(f"{rows} holds no examples.")
        return []

    def read(self, rows: Input, labelled: bool) -> Reading[Example]:
        return gather(self.stream(rows, labelled))

    @abstractmethod
    def demo(self, count: int, seed: int) -> list[Example]: ...

    def document(self, example: Example) -> str:
        """Examples of one document stay on one side when validation data is split off."""
        return self.prompt(example)

    def model_input(self, example: Example) -> str:
        """All that the model is given, without ids or references. Overlap between splits is judged by it."""
        return f"{self.document(example)}\n{self.prompt(example)}"

    def set_reading(self, settings: Mapping[str, Any]) -> None:
        """Take `data` settings that say how the files for `predict` and `evaluate` are laid out."""
        raise UserError(f"data.{min(settings)} cannot be set after training.")

    def locate(self, data: FileData, cache: Cache) -> dict[str, Path]:
        """The files that the data comes from, downloaded if need be."""
        paths = data.local_paths()
        paths |= {
            split: fetch(data.downloads[split], cache) for split in SPLITS if split in data.downloads.keys() - paths
        }
        if "train" not in paths:
            raise UserError(f"data={data.name} needs data.train=FILE.")
        return paths

    def read_splits(self, data: FileData, paths: dict[str, Path]) -> dict[str, Reading[Example]]:
        """The examples in the files that `locate` found, by split."""
        return {split: self.read(path, labelled=True) for split, path in paths.items()}

    def trainable(self, examples: list[Example]) -> Reading[Example]:
        """The training examples as they are trained on. Other splits are always scored whole."""
        return Reading(examples, [])

    def choose_settings(self, train: Sequence[Example], earlier: Mapping[str, Any]) -> Chosen:
        """Values for the model's settings that were left open. `earlier` has those of the run that this starts from."""
        return Chosen({}, [])

    def identify_assets(self) -> Any:
        """Plain values that change when something that `save_assets` reads from outside does."""
        return None

    def save_assets(self, train: Sequence[Example], cache: Cache) -> None:  # noqa: B027
        """Fill `folder`, with nothing that runs code when it is read."""

    def inherit_assets(self, source: Path, train: Sequence[Example]) -> None:
        """Fill `folder` from that of the run that this one starts from."""
        link_tree(source, self.folder)

    @abstractmethod
    def encode(self, examples: Sequence[Example]) -> Corpus: ...

    def target_settings(self, method: Method) -> dict[str, Any] | None:
        """The arguments for `targets`, if this method needs any."""
        return None

    def targets(self, batch: Batch, reward: Reward, **settings: Any) -> dict[str, Tensor]:
        """Columns [B, ...] that are found once with the reward, and added to every training batch."""
        return {}

    @abstractmethod
    def network(self) -> nn.Module:
        """A fresh network. Parameters that need no gradient come from the assets, and stay out of checkpoints."""

    def act(self, network: Any, batch: Batch) -> Act:
        """It must not wait for the host or branch on a tensor. A task's own Lightning module may do this instead."""
        raise NotImplementedError(f"{type(self).__name__} needs an `act` method")

    def decode(self, network: Any, batch: Batch, examples: Sequence[Example]) -> Tensor:
        """The outcomes [B, 1, ...] to report."""
        return self.act(network, batch).policy.greedy().outcomes

    @abstractmethod
    def predictions(self, examples: Sequence[Example], batch: Batch, outcomes: Tensor) -> list[list[Prediction]]:
        """What each of the outcomes [B, A, ...] says."""

    def answer(self, network: Any, batch: Batch, examples: Sequence[Example]) -> list[Prediction]:
        """The row to report for each example."""
        return [row for (row,) in self.predictions(examples, batch, self.decode(network, batch, examples))]

    def action(self, prediction: Prediction) -> Any:
        """The choice behind a prediction, in terms that do not depend on the example. It shows a collapsed policy."""
        return prediction[self.output]

    def reward(self, name: str, network: Any, batch: Batch, outcomes: Tensor) -> Tensor:
        """One of the task's own rewards. `network` is for those that ask a frozen part of it."""
        with torch.autocast(outcomes.device.type, enabled=False):
            return self.rewards[name](batch, outcomes)

    def for_user_reward(self, examples: Sequence[Example], batch: Batch, outcomes: Tensor) -> list[tuple[Any, Example]]:
        """Each output that earns a reward, in the order of the outcomes, with the example that it answers."""
        rows = zip(examples, self.predictions(examples, batch, outcomes), strict=True)
        return [(prediction[self.output], example) for example, row in rows for prediction in row]

    @abstractmethod
    def references(self, example: Example) -> list[Any]: ...

    @abstractmethod
    def prompt(self, example: Example) -> str:
        """The input in one line, to show beside sample outputs."""

    @abstractmethod
    def score(self, predictions: Sequence[Prediction], examples: Sequence[Example]) -> dict[str, float]: ...

    def evaluate(
        self, network: Any, corpus: Corpus, examples: Sequence[Example], trainer: TrainerSettings
    ) -> Evaluation:
        predictions = predict(self, network, corpus, examples, trainer)
        return Evaluation(predictions, self.score(predictions, examples))

    def describe_scorer(self, examples: Sequence[Example]) -> dict[str, Any]:
        """`scorer`, as it applies to these examples."""
        return self.scorer

    def export(self, network: Any, folder: Path) -> None:
        """Fill the empty `folder` with the trained model in another library's format."""
        raise UserError(f"model={self.settings.name} has no other format. export works with task=transformer_qa.")


def build_network(settings: NetworkSettings, **supplied: Any) -> Any:
    """Call the model's `_target_` with those of the supplied values and of the settings that it takes by name."""
    available = settings.model_dump(exclude={"name", TARGET}) | {"settings": settings} | supplied
    name = settings.own_network
    if name is None:
        return _call_by_name(resolve_name(settings.contract.built_in), available)
    network_class = settings.contract.load(name)
    try:
        with own_files.watching():
            network = _call_by_name(network_class, available)
    except Exception as error:  # this runs the user's code
        raise UserError(f"Could not build model={name}: {own_code.describe_error(error)}.") from error
    # A CUDA graph would silently freeze any Python logic in the network, so its author has to opt in.
    network.capturable = getattr(network, "capturable", False)
    return network


def _call_by_name(target: Callable[..., Any], available: Mapping[str, Any]) -> Any:
    return target(**{name: available[name] for name in own_code.arguments_of(target) if name in available})
