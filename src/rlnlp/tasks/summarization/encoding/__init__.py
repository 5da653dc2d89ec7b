"""Turns articles into tensors."""
