"""A recording proxy that says what became of each tool call, and whose fault a failure is."""

__version__ = "0.1.0"
