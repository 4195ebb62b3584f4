"""Tests calc.py, and prints the functions that fail."""

import sys

import calc

EXPECTED = {"add": 8, "subtract": 4, "multiply": 12, "divide": 3, "power": 36, "smaller": 2, "larger": 6}

failed = [vars(calc)[name] for name, value in EXPECTED.items() if vars(calc)[name](6, 2) != value]
places = [f"{function.__name__}:{function.__code__.co_firstlineno}" for function in failed]
print(f"{len(failed)} of {len(EXPECTED)} failed ({' '.join(places)})")
sys.exit(bool(failed))
