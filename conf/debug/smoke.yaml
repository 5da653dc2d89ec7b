# @package _global_
# A few steps of every stage, on a small model and a few examples.
size: small
limit: {examples: 64, steps: 3}
