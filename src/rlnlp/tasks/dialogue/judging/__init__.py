"""Scores a dialogue model: its perplexity, its simulated conversations, and what another model makes of them."""
