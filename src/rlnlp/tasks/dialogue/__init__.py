"""Dialogue generation (Li et al. 2016): supervised start, mutual information, then two-agent simulation."""
