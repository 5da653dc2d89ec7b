"""Reads, generates and encodes stories and their questions."""
