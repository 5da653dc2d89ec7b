"""The reader networks."""
