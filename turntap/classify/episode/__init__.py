"""Decides what needs more than one exchange: a turn's attempts, and its episode."""
