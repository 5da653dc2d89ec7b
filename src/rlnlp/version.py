__version__ = "0.4.0"
"""The release of rlnlp."""
