"""Reads and generates articles."""
