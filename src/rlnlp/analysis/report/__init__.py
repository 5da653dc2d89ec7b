"""Writes a sweep's report as HTML, Markdown and CSV."""
