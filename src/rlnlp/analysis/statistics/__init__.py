"""Groups runs by setting, and compares the settings over their seeds."""
