"""The Lightning callbacks with which a job fills its run folder."""
