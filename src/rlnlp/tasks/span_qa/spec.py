"""The span readers' settings, and what they offer."""

from typing import Any, ClassVar, Literal, override

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationInfo, field_validator

from rlnlp.runs.plan import DataSettings, DemoData, FileData, Share, Vectors
from rlnlp.training.spec import NetworkContract, NetworkSettings, TaskSpec

_SHORTEST_WINDOW = 16
_SWITCHES = ("distractor_share", "korean_syllables", "short_window")


class ReaderSettings(NetworkSettings):
    """The settings that all readers have."""

    encoding_keys: ClassVar[set[str]] = {"encoder", "max_answer_tokens", "max_training_words", "distractor_share"}
    decoding_keys: ClassVar[set[str]] = {"n_best", "abstain_threshold"}

    max_answer_tokens: int | None = Field(ge=1, le=200)  # rewards count words in single bytes
    max_training_words: int = Field(ge=10)
    distractor_share: float = Field(0.0, ge=0, le=1)
    window_overlap: NonNegativeInt = 128
    n_best: NonNegativeInt = 0
    abstain_threshold: float = 0.0

    @override
    def encoding(self) -> dict[str, Any]:
        """Leave out the settings that are off.

        They change no weight's shape, so a run with `init_from` may turn them on.
        """
        return {key: value for key, value in super().encoding().items() if value or key not in _SWITCHES}


class WordReaderSettings(ReaderSettings):
    """The settings of the readers of word vectors."""

    encoding_keys: ClassVar[set[str]] = ReaderSettings.encoding_keys | {"vectors", "korean_syllables"}
    decoding_keys: ClassVar[set[str]] = ReaderSettings.decoding_keys | {"window", "window_overlap"}
    open_keys: ClassVar[set[str]] = {"vectors", "max_answer_tokens"}

    vectors: Vectors | None
    encoder: str | None
    korean_syllables: bool = False
    word_features: bool
    hidden: PositiveInt
    dropout: Share
    word_dropout: Share
    window: int | None = Field(None, ge=_SHORTEST_WINDOW)


class DCNSettings(WordReaderSettings):
    """The settings of `model=dcnplus` and `model=dcn`."""

    contract: ClassVar[NetworkContract] = NetworkContract(
        built_in="rlnlp.tasks.span_qa.models.dcn.DCN",
        base_class="rlnlp.tasks.span_qa.SpanNetwork",
        supplied=("inputs", "spans", "vector_size"),
        private_settings=(
            "hidden",
            "bidirectional",
            "coattention_layers",
            "decoder_steps",
            "scorer",
            "pool",
            "experts",
            "end_sees_start",
        ),
    )

    bidirectional: bool
    coattention_layers: Literal[1, 2]
    decoder_steps: PositiveInt
    scorer: Literal["highway_maxout", "mlp"]
    pool: PositiveInt
    experts: bool
    end_sees_start: bool

    @field_validator("experts")
    @classmethod
    def _two_experts_to_choose(cls, experts: bool, others: ValidationInfo) -> bool:
        if experts and others.data.get("pool") == 1:
            raise ValueError("the top two experts need model.pool=2 or more")
        return experts


class MnemonicSettings(WordReaderSettings):
    """The settings of `model=mnemonic_reader`."""

    contract: ClassVar[NetworkContract] = NetworkContract(
        built_in="rlnlp.tasks.span_qa.models.mnemonic.MnemonicReader",
        base_class="rlnlp.tasks.span_qa.SpanNetwork",
        supplied=("inputs", "spans", "vector_size"),
        private_settings=("hidden", "blocks", "reattention", "mask_diagonal"),
    )
    estimators: ClassVar[tuple[str, ...]] = ("top_k", "sampled", "exact")

    character_hidden: NonNegativeInt
    blocks: PositiveInt
    reattention: bool
    mask_diagonal: bool


class TransformerSettings(ReaderSettings):
    """The settings of `model=transformer`."""

    contract: ClassVar[NetworkContract] = NetworkContract(
        built_in="rlnlp.tasks.span_qa.models.transformer.TransformerReader",
        base_class="rlnlp.tasks.span_qa.SpanNetwork",
        supplied=("encoder_folder", "spans", "window_size"),
        private_settings=("dropout",),
    )
    encoding_keys: ClassVar[set[str]] = ReaderSettings.encoding_keys | {"window", "window_overlap", "short_window"}
    decoding_keys: ClassVar[set[str]] = ReaderSettings.decoding_keys | {"short_window"}
    open_keys: ClassVar[set[str]] = {"encoder", "max_answer_tokens"}
    estimators: ClassVar[tuple[str, ...]] = ("exact", "sampled", "top_k")
    starts_pretrained: ClassVar[bool] = True

    encoder: str | None
    dropout: Share | None
    window: int = Field(ge=_SHORTEST_WINDOW)
    short_window: int | None = Field(None, ge=_SHORTEST_WINDOW)


_DATA: dict[str, type[DataSettings]] = {"demo": DemoData, "squad": FileData, "squad_v2": FileData, "files": FileData}
_REWARDS = ("f1", "exact_match")
_MODULE, _DATAMODULE = "rlnlp.tasks.span_qa.module:SpanQAModule", "rlnlp.tasks.span_qa.module:SpanQADataModule"

DCNPLUS = TaskSpec(
    name="dcnplus",
    task_class="rlnlp.tasks.span_qa.task:DCNTask",
    models={"dcnplus": DCNSettings, "dcn": DCNSettings},
    module_class=_MODULE,
    datamodule_class=_DATAMODULE,
    data=_DATA,
    rewards=_REWARDS,
    objective="uncertainty",
    baseline="self_critical",
    exact_label="exact for the last decoder step, given the greedy steps before it",
)

MNEMONIC_READER = TaskSpec(
    name="mnemonic_reader",
    task_class="rlnlp.tasks.span_qa.task:WordTask",
    models={"mnemonic_reader": MnemonicSettings},
    module_class=_MODULE,
    datamodule_class=_DATAMODULE,
    data=_DATA,
    rewards=_REWARDS,
    objective="uncertainty",
    baseline="dynamic_critical",
)

TRANSFORMER_QA = TaskSpec(
    name="transformer_qa",
    task_class="rlnlp.tasks.span_qa.task:TransformerTask",
    models={"transformer": TransformerSettings},
    module_class=_MODULE,
    datamodule_class=_DATAMODULE,
    data=_DATA,
    rewards=_REWARDS,
    objective="mixed",
    baseline="leave_one_out",
)
