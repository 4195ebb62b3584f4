"""The version of turntap."""

__version__ = "0.1.0"
