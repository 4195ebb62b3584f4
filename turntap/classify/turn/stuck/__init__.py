"""Finds a model that is stuck, from the latest rounds of a request's history (`classify.turn.rounds`).

- `results` and `calls` say what a result and a call mean: a failure, a wait, a look at a file.
- `cycles` defines a loop. The finding in `loops` and --max-repeats both use it.
- `failing_tools` and `duplicates` hold the other two findings.
"""
