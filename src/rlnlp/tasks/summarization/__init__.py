"""Extractive summarization: choose the sentences of an article that best stand for it."""
