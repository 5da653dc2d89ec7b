"""Reads, generates and crops questions."""
