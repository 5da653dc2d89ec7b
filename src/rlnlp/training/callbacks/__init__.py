"""Lightning callbacks that work with any Trainer."""
