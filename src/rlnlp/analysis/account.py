"""Whether the user has a W&B account."""

import wandb


def has_credentials() -> bool:
    """Neither prompts nor uses the network. False too if WANDB_MODE is offline or disabled."""
    return bool(wandb.login(prompt=False, verify=False))
