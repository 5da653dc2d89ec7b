"""The summarizers' settings, and what they offer."""

from typing import ClassVar, Literal

from pydantic import Field, PositiveInt

from rlnlp.metrics.rouge_scores import TokenizerChoice
from rlnlp.runs.plan import DemoData, Share, Vectors
from rlnlp.tasks.summarization.data.corpora import ArticleFiles, CnnDailyMail
from rlnlp.training.spec import NetworkContract, NetworkSettings, TaskSpec


class SummarizerSettings(NetworkSettings):
    """The settings that all summarizers have."""

    decoding_keys: ClassVar[set[str]] = {"trigram_blocking", "rouge_tokenizer"}
    encoding_keys: ClassVar[set[str]] = {"max_sentences", "max_words", "rouge_tokenizer"}

    sentences: int = Field(ge=1, le=5)  # the paper's m; the number of extracts grows steeply with it
    hidden: PositiveInt
    dropout: Share
    max_sentences: int = Field(ge=1, le=10_000)
    max_words: PositiveInt
    table_sentences: int = Field(ge=1, le=40)
    trigram_blocking: bool
    rouge_tokenizer: TokenizerChoice = "english"


class RankerSettings(SummarizerSettings):
    """Models that score each sentence."""

    estimators: ClassVar[tuple[str, ...]] = ("candidates", "sampled", "exact")
    supervised_keys: ClassVar[set[str]] = {"labels"}
    # Position is learned first. Without an entropy bonus, the policy then samples nothing but LEAD.
    on_policy_entropy: ClassVar[float] = 0.005

    labels: Literal["collective", "individual"]
    cues: bool = False


class ConvolutionSettings(SummarizerSettings):
    """The settings of the summarizers that run convolutions over word vectors."""

    vectors: Vectors
    widths: int = Field(ge=1, le=7)
    channels: PositiveInt


class RefreshSettings(RankerSettings, ConvolutionSettings):
    """The settings of `model=refresh`."""

    contract: ClassVar[NetworkContract] = NetworkContract(
        built_in="rlnlp.tasks.summarization.models.refresh.Refresh",
        base_class="rlnlp.tasks.summarization.SentenceRanker",
        supplied=("sentence_encoder", "extracts", "vector_size"),
        private_settings=("hidden", "dropout"),
    )
    encoding_keys: ClassVar[set[str]] = SummarizerSettings.encoding_keys | {"vectors", "cues"}


class PretrainedSettings(RankerSettings):
    """The settings of summarization's `model=pretrained`."""

    contract: ClassVar[NetworkContract] = NetworkContract(
        built_in="rlnlp.tasks.summarization.models.refresh.Refresh",
        base_class="rlnlp.tasks.summarization.SentenceRanker",
        supplied=("sentence_encoder", "extracts", "vector_size"),
        private_settings=("hidden", "dropout"),
    )
    encoding_keys: ClassVar[set[str]] = SummarizerSettings.encoding_keys | {"encoder", "cues"}

    encoder: str


class ExtractScorerSettings(ConvolutionSettings):
    """The settings of `model=extract_scorer`."""

    contract: ClassVar[NetworkContract] = NetworkContract(
        built_in="rlnlp.tasks.summarization.models.extract_scorer.ExtractScorer",
        base_class="rlnlp.tasks.summarization.Summarizer",
        supplied=("extracts", "vector_size"),
        private_settings=("hidden", "dropout", "widths", "channels"),
    )
    estimators: ClassVar[tuple[str, ...]] = ("exact", "sampled")
    encoding_keys: ClassVar[set[str]] = SummarizerSettings.encoding_keys | {"vectors"}
    on_policy_entropy: ClassVar[float] = 0.02


REFRESH = TaskSpec(
    name="refresh",
    task_class="rlnlp.tasks.summarization.task:Summarization",
    module_class="rlnlp.tasks.summarization.module:SummarizationModule",
    datamodule_class="rlnlp.tasks.summarization.module:SummarizationDataModule",
    models={"refresh": RefreshSettings, "pretrained": PretrainedSettings, "extract_scorer": ExtractScorerSettings},
    data={"demo": DemoData, "cnn_dailymail": CnnDailyMail, "files": ArticleFiles},
    rewards=("rouge", "rouge1", "rouge2", "rougeLsum"),
    objective="rl",
    baseline="leave_one_out",
    exact_label="on-policy, exact for a softmax over the table of extracts",
    learns_from_reward_alone=True,
)
