"""Readers for each file format of conversations."""
