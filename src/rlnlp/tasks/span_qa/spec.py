"""The span readers' settings, and what they offer."""

from typing import ClassVar, Literal

from pydantic import Field, PositiveInt, ValidationInfo, field_validator

from rlnlp.runs.plan import DemoData, FileData, ModelSettings, Share, Vectors
from rlnlp.training.spec import TaskSpec


class DCNSettings(ModelSettings):
    encoding_keys: ClassVar[set[str]] = {"vectors", "encoder", "max_answer_tokens", "max_training_words"}

    vectors: Vectors
    encoder: str | None
    word_features: bool
    hidden: PositiveInt
    bidirectional: bool
    coattention_layers: Literal[1, 2]
    decoder_steps: PositiveInt
    scorer: Literal["highway_maxout", "mlp"]
    pool: PositiveInt
    experts: bool
    end_sees_start: bool
    dropout: Share
    word_dropout: Share
    max_answer_tokens: int = Field(ge=1, le=200)  # rewards count words in single bytes
    max_training_words: int = Field(ge=10)

    @field_validator("experts")
    @classmethod
    def _two_experts_to_choose(cls, experts: bool, others: ValidationInfo) -> bool:
        if experts and others.data.get("pool") == 1:
            raise ValueError("the top two experts need model.pool=2 or more")
        return experts


DCNPLUS = TaskSpec(
    name="dcnplus",
    task_class="rlnlp.tasks.span_qa.task:SpanQA",
    module_class="rlnlp.tasks.span_qa.module:SpanQAModule",
    models={"dcnplus": DCNSettings, "dcn": DCNSettings},
    data={"demo": DemoData, "squad": FileData, "files": FileData},
    rewards=("f1", "exact_match"),
    objective="uncertainty",
    baseline="self_critical",
    exact_label="exact for the last decoder step, given the greedy steps before it",
)
