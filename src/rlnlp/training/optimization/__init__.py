"""The optimizer, the learning-rate schedule, and the state that training changes."""
