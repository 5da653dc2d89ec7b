"""Reads the user's files, in the ways that people save them."""

from rlnlp.data.files.records import Reading, Record, read_records

__all__ = ["Reading", "Record", "read_records"]
