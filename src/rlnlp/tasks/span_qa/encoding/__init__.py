"""Turns questions into tensors."""
