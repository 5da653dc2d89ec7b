"""Turns conversations into training, validation and test examples."""
