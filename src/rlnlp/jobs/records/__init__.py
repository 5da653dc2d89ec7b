"""What a run records beside its scores: its inputs, its software, sample outputs and signs of trouble."""
