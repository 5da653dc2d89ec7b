"""Layers and Hugging Face helpers that several tasks share."""
