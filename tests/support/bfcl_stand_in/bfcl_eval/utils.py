"""Holds a sentence that turntap must read without importing this module."""


def _get_language_specific_hint(category):
    if "java" in category:
        return " (Java)"
    return " (Python)"


raise ImportError("The real module needs more packages, and makes folders.")
