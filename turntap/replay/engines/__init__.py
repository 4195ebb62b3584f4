"""The engines, which run tasks."""
