"""The dialogue networks."""
