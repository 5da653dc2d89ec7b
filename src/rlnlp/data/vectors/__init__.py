"""Frozen word vectors."""
