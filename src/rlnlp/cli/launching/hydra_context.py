"""The context that Hydra's launchers and sweepers are given: a config loader, and the user's `hydra.callbacks`."""

from functools import partialmethod
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.types import HydraContext
from hydra.utils import instantiate
from omegaconf import DictConfig


class HydraCallbacks:
    """Passes each of Hydra's events on to the callbacks in `hydra.callbacks`."""

    def __init__(self, config: DictConfig) -> None:
        self.callbacks = [instantiate(callback) for callback in config.hydra.callbacks.values()]

    def notify(self, event: str, **details: Any) -> None:
        for callback in reversed(self.callbacks) if event.endswith("_end") else self.callbacks:
            getattr(callback, event)(**details)

    # Launchers call these two by name.
    on_job_start = partialmethod(notify, "on_job_start")
    on_job_end = partialmethod(notify, "on_job_end")


def hydra_context(callbacks: HydraCallbacks) -> HydraContext:
    return HydraContext(GlobalHydra.instance().config_loader(), callbacks)  # type: ignore[arg-type]
