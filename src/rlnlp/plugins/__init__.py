"""Loads the user's own code, and finds the files that it depends on."""
