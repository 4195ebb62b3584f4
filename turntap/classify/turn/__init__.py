"""Classifies one exchange by itself."""
