"""The Lightning loggers of a job. The run folder holds every metric, and the other loggers follow it."""
