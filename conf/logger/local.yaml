# @package _global_
wandb: null
