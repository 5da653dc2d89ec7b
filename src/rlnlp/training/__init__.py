"""Everything that tasks share between a plan and a finished run folder."""
