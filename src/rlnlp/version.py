__version__ = "0.6.0"
"""The release of rlnlp."""
