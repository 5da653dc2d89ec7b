"""The summarization networks."""
