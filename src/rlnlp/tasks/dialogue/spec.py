"""The dialogue models' settings, and the paper's stages."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationInfo, field_validator

from rlnlp.errors import UserError
from rlnlp.nn.generation.lora_settings import Lora, LoraSettings, check_same_adapter
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import Plan, Share
from rlnlp.tasks.dialogue.data.settings import DATA
from rlnlp.training.spec import Defaults, NetworkContract, NetworkSettings, TaskSpec

_SAMPLING = ("sampling", "mmi_sampling")


class DialogueSettings(NetworkSettings):
    """The settings that all dialogue models have."""

    estimators: ClassVar[tuple[str, ...]] = ("sampled",)
    decoding_keys: ClassVar[set[str]] = {
        "decoding",
        "beam",
        "length_penalty",
        "temperature",
        "block_ngrams",
        "mmi_beam",
        "mmi_weight",
        "mmi_length_bonus",
        "max_reply_tokens",
        "openings",
        "side_by_side",
        "judge",
    }
    rl_keys: ClassVar[set[str]] = {
        "dull",
        "first_turns",
        "last_turns",
        "discount",
        "forward_weight",
        "least_cosine",
        "rollout_temperature",
    }

    context_turns: int = Field(2, ge=2, le=20)
    max_turn_tokens: int = Field(ge=2, le=256)
    max_reply_tokens: int = Field(ge=1, le=256)
    dull: list[Annotated[str, Field(pattern=r"\w", max_length=200)]] = Field(min_length=1, max_length=100)
    first_turns: int = Field(ge=1, le=20)
    last_turns: int = Field(ge=1, le=20)
    discount: float = Field(1.0, ge=0, le=1)
    forward_weight: NonNegativeFloat = 1.0
    least_cosine: float = Field(1e-3, gt=0, lt=1)
    rollout_temperature: PositiveFloat = 1.0
    decoding: Literal["greedy", "sampling", "beam", "mmi", "mmi_sampling"]
    beam: int = Field(ge=1, le=500)
    length_penalty: NonNegativeFloat
    temperature: PositiveFloat | None  # if None, `rollout_temperature`
    block_ngrams: Annotated[int, Field(ge=2, le=20)] | None = None
    mmi_beam: int = Field(ge=1, le=500)
    mmi_weight: float = Field(ge=0, le=1)
    mmi_length_bonus: float
    openings: PositiveInt
    side_by_side: bool
    judge: str | None = None

    @property
    def samples(self) -> bool:
        return self.decoding in _SAMPLING

    @property
    def reranks(self) -> bool:
        return self.decoding in ("mmi", "mmi_sampling")

    @property
    def candidates(self) -> int:
        """How many replies the decoding chooses from."""
        return self.mmi_beam if self.reranks else self.beam if self.decoding == "beam" else 1

    @field_validator("temperature")
    @classmethod
    def _only_sampling_has_one(cls, temperature: float | None, others: ValidationInfo) -> float | None:
        if temperature not in (None, 1) and others.data.get("decoding") not in _SAMPLING:
            raise ValueError("it works with model.decoding=sampling")
        return temperature

    @field_validator("block_ngrams")
    @classmethod
    def _beam_search_blocks_nothing(cls, size: int | None, others: ValidationInfo) -> int | None:
        if size and others.data.get("decoding") in ("beam", "mmi"):
            raise ValueError("it works with model.decoding=sampling or greedy")
        return size

    @field_validator("last_turns")
    @classmethod
    def _curriculum_grows(cls, last: int, others: ValidationInfo) -> int:
        if last < others.data.get("first_turns", 1):
            raise ValueError(f"the simulation cannot shrink, so lower model.first_turns to {last} too")
        return last


class Seq2SeqSettings(DialogueSettings):
    """The settings of `model=seq2seq`."""

    contract: ClassVar[NetworkContract] = NetworkContract(
        built_in="rlnlp.tasks.dialogue.models.seq2seq.Seq2Seq",
        base_class="rlnlp.tasks.dialogue.LanguageModel",
        supplied=("vocabulary_size", "end"),
        private_settings=("hidden", "layers", "dropout", "copy_gate"),
    )
    encoding_keys: ClassVar[set[str]] = {"vocabulary", "max_turn_tokens", "context_turns"}

    vocabulary: int = Field(ge=50, le=200_000)
    hidden: PositiveInt
    layers: PositiveInt
    dropout: Share
    copy_gate: bool = False


class PretrainedSettings(DialogueSettings):
    """The settings of dialogue's `model=pretrained`."""

    contract: ClassVar[NetworkContract] = NetworkContract(
        built_in="rlnlp.tasks.dialogue.models.pretrained.load_language_model",
        base_class="rlnlp.tasks.dialogue.LanguageModel",
        supplied=("vocabulary_size", "end", "model_folder"),
    )
    encoding_keys: ClassVar[set[str]] = {"pretrained", "max_turn_tokens", "context_turns", "turn_separator"}

    pretrained: str
    lora: Lora = LoraSettings()
    turn_separator: Literal["newline", "end_token"] = "end_token"


def _check(plan: Plan) -> None:
    _check_scorers(plan)
    if plan.init_from and "lora" in plan.model:
        check_same_adapter(LoraSettings.model_validate(plan.model["lora"]), plan.init_from)


def _check_scorers(plan: Plan) -> None:
    """Refuse a run that needs a model which was never trained, since its reward would be noise."""
    trained = {name for name, stage in plan.stages.items() if not stage.is_empty}
    if plan.init_from:
        source = RunFolder.open(plan.init_from).plan()
        trained |= {"forward", "backward"} if source.init_from else set(source.stages)
    rewards = {name for stage in plan.stages.values() if stage.reward for name in stage.reward.weights}
    needed = {"forward": True, "backward": rewards & READ_BACKWARD or plan.model["decoding"].startswith("mmi")}
    for stage in (stage for stage, is_needed in needed.items() if is_needed and stage not in trained):
        raise UserError(
            f"This run needs the {stage} model, but stages.{stage} has no steps. "
            "Give it some, or start with init_from=RUN from a run that had them."
        )


def _discount_caveat(plan: Plan, stage: str) -> str:
    discount = plan.model["discount"]
    return f"; later turns count by model.discount={discount:g}" if stage == "simulation" and discount < 1 else ""


READ_BACKWARD = {"semantic_coherence", "mutual_information"}
_PAPER_REWARD = {"ease_of_answering": 0.25, "information_flow": 0.25, "semantic_coherence": 0.5}
_REWARD = _PAPER_REWARD | {"no_repeat": 1.0}

DIALOGUE = TaskSpec(
    name="dialogue",
    task_class="rlnlp.tasks.dialogue.task:Dialogue",
    module_class="rlnlp.tasks.dialogue.module:DialogueModule",
    datamodule_class="rlnlp.tasks.dialogue.module:DialogueDataModule",
    models={"seq2seq": Seq2SeqSettings, "pretrained": PretrainedSettings},
    data=DATA,
    rewards=("mutual_information", *_REWARD, "novelty", "no_stutter"),
    objective="rl",
    baseline="leave_one_out",
    stages={
        "forward": None,
        "backward": None,
        "mutual_information": Defaults("mixer", "learned", {"mutual_information": 1.0}, kl=0.15),
        "simulation": Defaults("rl", "leave_one_out", _REWARD, samples=5, kl=0.15),
    },
    other_objectives=("mixer",),
    check=_check,
    caveat=_discount_caveat,
)
