"""Checks whether the user has a W&B account."""

import wandb


def has_credentials() -> bool:
    """This neither prompts nor uses the network. It is also False if WANDB_MODE is offline or disabled."""
    return bool(wandb.login(prompt=False, verify=False))
