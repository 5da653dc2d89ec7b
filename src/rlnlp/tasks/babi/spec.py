"""The bAbI models' and data's settings, and what the task offers."""

from typing import Any, ClassVar, Literal

from pydantic import Field, PositiveInt, field_validator

from rlnlp.runs.plan import DemoData, FileData, Share
from rlnlp.training.spec import NetworkContract, NetworkSettings, TaskSpec

TASK_NUMBERS = range(1, 21)


class BabiData(FileData):
    """The settings of `data=babi`."""

    tasks: list[int]
    variant: Literal["1k", "10k"]
    path: str | None

    @field_validator("tasks", mode="before")
    @classmethod
    def _task_numbers(cls, value: Any) -> list[int]:
        if value == "all":
            return list(TASK_NUMBERS)
        numbers = value if isinstance(value, list) else [value]
        if not numbers or any(type(number) is not int or number not in TASK_NUMBERS for number in numbers):
            raise ValueError(f"expected a number from 1 to 20, a list such as [1,2], or all, but got {value}")
        return sorted(set(numbers))

    @field_validator("train", "validation", "test")
    @classmethod
    def _no_single_files(cls, value: str | None) -> None:
        if value is not None:
            raise ValueError("data=babi reads data.path. For files of your own, use data=files")


# From random weights, the logits grow faster than the network learns, and a saturated softmax has no policy gradient.
# There is one right answer, so it stays the most probable one under an entropy bonus of any size.
_ENTROPY_FROM_SCRATCH = 0.3


class RecurrentSettings(NetworkSettings):
    """The settings of `model=lstm` and `model=rnn`."""

    contract: ClassVar[NetworkContract] = NetworkContract(
        built_in="rlnlp.tasks.babi.models.recurrent.RecurrentReader",
        base_class="rlnlp.tasks.babi.Classifier",
        supplied=("answers", "vocabulary_size", "vocabulary"),
        private_settings=("embedding", "hidden", "layers", "dropout"),
    )
    encoding_keys: ClassVar[set[str]] = {"question_first", "max_words"}
    open_keys: ClassVar[set[str]] = {"max_words"}
    on_policy_entropy: ClassVar[float] = _ENTROPY_FROM_SCRATCH

    name: Literal["rnn", "lstm"]
    embedding: PositiveInt
    hidden: PositiveInt
    layers: PositiveInt
    dropout: Share
    question_first: bool
    max_words: PositiveInt | None


class BertSettings(NetworkSettings):
    """The settings of `model=bert`."""

    contract: ClassVar[NetworkContract] = NetworkContract(
        built_in="rlnlp.tasks.babi.models.bert.BertReader",
        base_class="rlnlp.tasks.babi.Classifier",
        supplied=("answers", "vocabulary_size", "vocabulary", "encoder_folder"),
        private_settings=("dropout",),
    )
    encoding_keys: ClassVar[set[str]] = {"encoder", "max_pieces"}
    open_keys: ClassVar[set[str]] = {"max_pieces"}

    encoder: str
    dropout: Share
    max_pieces: int | None = Field(ge=8)


class MemorySettings(NetworkSettings):
    """The settings of `model=memory_network`."""

    contract: ClassVar[NetworkContract] = NetworkContract(
        built_in="rlnlp.tasks.babi.models.memory.MemoryNetwork",
        base_class="rlnlp.tasks.babi.Classifier",
        supplied=("answers", "vocabulary_size", "vocabulary"),
        private_settings=("hidden", "hops", "learned_positions", "nonlinear"),
    )
    encoding_keys: ClassVar[set[str]] = {"memories"}
    open_keys: ClassVar[set[str]] = {"memories"}
    on_policy_entropy: ClassVar[float] = _ENTROPY_FROM_SCRATCH

    hidden: PositiveInt
    hops: PositiveInt
    memories: PositiveInt | None
    learned_positions: bool
    nonlinear: bool


BabiSettings = RecurrentSettings | BertSettings | MemorySettings

BABI = TaskSpec(
    name="babi",
    task_class="rlnlp.tasks.babi.task:Babi",
    module_class="rlnlp.tasks.babi.module:BabiModule",
    datamodule_class="rlnlp.tasks.babi.module:BabiDataModule",
    models={
        "lstm": RecurrentSettings,
        "rnn": RecurrentSettings,
        "bert": BertSettings,
        "memory_network": MemorySettings,
    },
    data={"demo": DemoData, "babi": BabiData, "files": FileData},
    rewards=("accuracy",),
    objective="supervised",
    baseline="expected",
    learns_from_reward_alone=True,
)
