"""Carries out one plan: trains its stages with Lightning and fills the run folder."""
