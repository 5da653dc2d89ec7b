"""The summarizers' settings, and what they offer."""

from typing import ClassVar, Literal

from pydantic import Field, PositiveInt

from rlnlp.runs.plan import DemoData, ModelSettings, Share, Vectors
from rlnlp.tasks.summarization.corpora import ArticleFiles, CnnDailyMail
from rlnlp.training.spec import TaskSpec


class SummarizerSettings(ModelSettings):
    decoding_keys: ClassVar[set[str]] = {"trigram_blocking"}

    sentences: int = Field(ge=1, le=5)  # the paper's m; the number of extracts grows steeply with it
    hidden: PositiveInt
    dropout: Share
    max_sentences: int = Field(ge=1, le=10_000)
    max_words: PositiveInt
    table_sentences: int = Field(ge=1, le=40)
    trigram_blocking: bool


class RankerSettings(SummarizerSettings):
    """Models that score each sentence."""

    estimators: ClassVar[tuple[str, ...]] = ("candidates", "sampled", "exact")
    supervised_keys: ClassVar[set[str]] = {"labels"}

    labels: Literal["collective", "individual"]


class ConvolutionSettings(SummarizerSettings):
    encoding_keys: ClassVar[set[str]] = {"vectors", "max_sentences", "max_words"}

    vectors: Vectors
    widths: int = Field(ge=1, le=7)
    channels: PositiveInt


class RefreshSettings(RankerSettings, ConvolutionSettings):
    pass


class PretrainedSettings(RankerSettings):
    encoding_keys: ClassVar[set[str]] = {"encoder", "max_sentences", "max_words"}

    encoder: str


class ExtractScorerSettings(ConvolutionSettings):
    estimators: ClassVar[tuple[str, ...]] = ("exact", "sampled")


REFRESH = TaskSpec(
    name="refresh",
    task_class="rlnlp.tasks.summarization.task:Summarization",
    module_class="rlnlp.tasks.summarization.module:SummarizationModule",
    models={"refresh": RefreshSettings, "pretrained": PretrainedSettings, "extract_scorer": ExtractScorerSettings},
    data={"demo": DemoData, "cnn_dailymail": CnnDailyMail, "files": ArticleFiles},
    rewards=("rouge", "rouge1", "rouge2", "rougeLsum"),
    objective="rl",
    baseline="leave_one_out",
    exact_label="on-policy, exact for a softmax over the table of extracts",
    learns_from_reward_alone=True,
)
