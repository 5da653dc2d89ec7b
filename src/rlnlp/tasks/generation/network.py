"""The language model that is trained, and the reference model that the KL term compares it with."""

from pathlib import Path
from typing import Any, Self, override

import torch
from torch import Tensor, nn
from torch.func import functional_call

from rlnlp.errors import UserError
from rlnlp.nn.generation.hugging_face import Continuing, EncoderDecoder
from rlnlp.nn.generation.loading import attention_span, load_generator
from rlnlp.nn.generation.lora import add_adapter, save_adapter
from rlnlp.nn.generation.text import Text
from rlnlp.nn.hub import save_model
from rlnlp.tasks.generation.spec import GenerationSettings
from rlnlp.tasks.generation.tokens import Tokens


class Generator(nn.Module):
    """The reference model is this model as it was when the current stage began.

    It shares every frozen weight, so with LoRA it costs only a copy of the adapter. A checkpoint holds that copy only
    if an earlier stage had trained the model, since the pretrained weights are among the run's assets.
    """

    def __init__(self, settings: GenerationSettings, folder: Path, tokens: Tokens) -> None:
        super().__init__()
        self._settings, self._folder, self._tokens = settings, folder, tokens
        model = load_generator(folder)
        _check_lengths(model.config, settings)
        # In a tuple, so that the wrapper does not register the same parameters again.
        self._adapter = (add_adapter(model, settings.lora),) if settings.lora.rank else ()
        kind = EncoderDecoder if model.config.is_encoder_decoder else Continuing
        self.language_model = kind(model, tokens.end, tokens.size)
        self.feature_size = self.language_model.hidden_size
        self._trainable = [name for name, parameter in self.named_parameters() if parameter.requires_grad]
        self.is_trained = False
        self._saved_reference: dict[str, Tensor] = {}  # empty while the reference is the pretrained model
        self._reference: dict[str, Tensor] = {}
        self.eval()

    @override
    def train(self, mode: bool = True) -> Self:
        """Dropout stays off, so that a completion is scored as it was sampled."""
        return super().train(False)

    def forward(self, prompts: Text, completions: Text, temperature: float = 1.0) -> Tensor:
        """The log-probability of each of the completions' tokens."""
        return self.language_model.score(prompts, completions, temperature=temperature)

    @torch.no_grad()
    def reference_log_probs(self, prompts: Text, completions: Text, temperature: float) -> Tensor:
        device = prompts.tokens.device
        if not self._reference or next(iter(self._reference.values())).device != device:
            with torch.inference_mode(False):  # training goes on to use what a validation has loaded
                weights = self._saved_reference or self._pretrained_weights()
                self._reference = {name: weight.to(device) for name, weight in weights.items()}
        return functional_call(self, self._reference, (prompts, completions, temperature))

    def begin_stage(self) -> None:
        if self.is_trained:
            self._set_reference(
                {name: self.get_parameter(name).detach().to("cpu", copy=True) for name in self._trainable}
            )

    def export(self, folder: Path) -> None:
        if self._adapter:
            save_adapter(self._adapter[0], str(self._settings.pretrained), folder)
            self._tokens.tokenizer.save_pretrained(folder)
        else:
            save_model(self.language_model.model, self._tokens.tokenizer, folder)

    @override
    def get_extra_state(self) -> dict[str, Any]:
        return {"is_trained": self.is_trained, "reference": self._saved_reference}

    @override
    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.is_trained = state["is_trained"]
        if state["reference"] is not self._saved_reference and (state["reference"] or self._saved_reference):
            self._set_reference({name: weight.to("cpu", copy=True) for name, weight in state["reference"].items()})

    def _set_reference(self, weights: dict[str, Tensor]) -> None:
        self._saved_reference, self._reference = weights, {}

    def _pretrained_weights(self) -> dict[str, Tensor]:
        if self._adapter:  # an adapter of zeros is an adapter that is off
            return {name: torch.zeros_like(self.get_parameter(name)) for name in self._trainable}
        pretrained = load_generator(self._folder).named_parameters(prefix="language_model.model")
        return {name: parameter.detach() for name, parameter in pretrained}


def _check_lengths(config: Any, settings: GenerationSettings) -> None:
    prompt, written = settings.max_prompt_tokens, max(settings.max_new_tokens, settings.max_completion_tokens)
    needed = max(prompt, written) if config.is_encoder_decoder else prompt + written
    if needed > (limit := attention_span(config)):
        raise UserError(
            f"{settings.pretrained or 'The demo model'} attends to {limit:,} tokens, and these settings may need "
            f"{needed:,}. Lower model.max_prompt_tokens, model.max_new_tokens or model.max_completion_tokens."
        )
