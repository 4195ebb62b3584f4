"""The stand-in's settings."""
