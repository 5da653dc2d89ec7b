"""The settings of `task=generation`."""

from typing import ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from rlnlp.errors import UserError
from rlnlp.nn.generation.lora_settings import Lora, check_same_adapter
from rlnlp.runs.plan import DataSettings, DemoData, FileData, ModelSettings, Plan
from rlnlp.runs.settings import parse_override
from rlnlp.training.spec import TaskSpec, UnusedSettingError


class GenerationSettings(ModelSettings):
    """The settings of generation's `model=pretrained`."""

    estimators: ClassVar[tuple[str, ...]] = ("sampled",)
    starts_pretrained: ClassVar[bool] = True
    encoding_keys: ClassVar[set[str]] = {"pretrained", "max_prompt_tokens", "max_completion_tokens"}
    decoding_keys: ClassVar[set[str]] = {"decoding", "temperature", "beam", "length_penalty", "max_new_tokens"}

    pretrained: str | None  # if None, a tiny GPT-2 with random weights and the training data's words
    lora: Lora
    max_prompt_tokens: int = Field(ge=2, le=32_768)
    max_completion_tokens: int = Field(ge=1, le=32_768)
    max_new_tokens: int = Field(ge=1, le=32_768)
    temperature: PositiveFloat
    decoding: Literal["sampling", "greedy", "beam"]
    beam: int = Field(ge=1, le=100)
    length_penalty: NonNegativeFloat
    classifier: str
    classifier_label: str | None
    validation_prompts: PositiveInt


class PromptFiles(FileData):
    """Rows with a `prompt`, from files or from folders that `datasets` saved."""

    prompt_column: str = "prompt"
    completion_column: str = "completion"
    max_held_out: PositiveInt | None = None  # the most prompts that are scored in validation and in test


class HubData(PromptFiles):
    """A dataset that `datasets` loads by name. A file for a split replaces that split."""

    path: str | None = None
    subset: str | None = None
    splits: dict[Literal["train", "validation", "test"], str | None] = Field(default_factory=dict)


class Imdb(HubData):
    """The openings of film reviews."""

    opening_words: PositiveInt


class Multi30k(HubData):
    """Captions to translate."""

    source: Literal["en", "de"]


def _check(plan: Plan) -> None:
    model = GenerationSettings.model_validate(plan.model)
    if model.pretrained is None and model.lora.rank:
        raise UserError("model.lora adapts a pretrained model. Name one, as in model.pretrained=distilbert/distilgpt2.")
    if model.pretrained is None and plan.data["name"] != "demo" and not plan.init_from:
        raise UserError("Name a language model or its folder, as in model.pretrained=distilbert/distilgpt2.")
    if plan.data["name"] == "dataset" and not plan.data["path"]:
        raise UserError("data=dataset needs data.path=NAME, the name of a dataset on the Hugging Face hub or a folder.")
    if plan.data["name"] == "dataset" and plan.data["train"]:
        raise UserError("data.train would replace all of data.path. For local files alone, use data=files.")
    if plan.init_from:
        advice = " To adapt a fully trained model, export it and name it as model.pretrained."
        check_same_adapter(model.lora, plan.init_from, advice)
    _refuse_unused(plan, model)


def _refuse_unused(plan: Plan, model: GenerationSettings) -> None:
    needs: dict[str, str] = {}
    if model.decoding != "beam":
        needs |= dict.fromkeys(("model.beam", "model.length_penalty"), "model.decoding=beam")
    if not any(stage.reward and "classifier" in stage.reward.weights for stage in plan.stages.values()):
        needs |= dict.fromkeys(("model.classifier", "model.classifier_label"), "reward=classifier")
    for key, _ in map(parse_override, plan.overrides):
        if key in needs:
            raise UnusedSettingError(f"{key} would be ignored without {needs[key]}.", key)


DATA: dict[str, type[DataSettings]] = {
    "demo": DemoData,
    "imdb": Imdb,
    "commongen": HubData,
    "multi30k": Multi30k,
    "gsm8k": HubData,
    "dataset": HubData,
    "files": PromptFiles,
}

GENERATION = TaskSpec(
    name="generation",
    task_class="rlnlp.tasks.generation.task:Generation",
    module_class="rlnlp.tasks.generation.module:GenerationModule",
    datamodule_class="rlnlp.tasks.generation.module:GenerationDataModule",
    models={"pretrained": GenerationSettings},
    data=DATA,
    rewards=("coverage", "classifier", "bleu", "chrf", "rouge", "exact_answer", "finished"),
    objective="rl",
    baseline="leave_one_out",
    kl=0.02,
    reward_of_data={
        "demo": {"coverage": 1.0, "finished": 0.5},
        "imdb": {"classifier": 1.0},
        "commongen": {"coverage": 1.0, "bleu": 1.0, "finished": 0.5},
        "multi30k": {"chrf": 1.0},
        "gsm8k": {"exact_answer": 1.0},
    },
    check=_check,
)
