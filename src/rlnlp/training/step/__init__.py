"""The parts of one training step: the gradient of a batch, its rewards and metrics, and their replay as graphs."""
