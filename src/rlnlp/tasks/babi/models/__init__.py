"""The bAbI networks."""
