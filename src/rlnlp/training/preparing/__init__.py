"""Turns data files into encoded splits in the cache."""
