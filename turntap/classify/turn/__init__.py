"""Classifies one exchange by itself. Start at `classifier`.

An exchange is a *failure* if it brought no whole reply. Otherwise it has an *answer*, whose calls are checked
against the *offered tools*, and which is then searched for findings and given its blame.

- `findings` lists the detectors of an answer. Those that read the history are in `history` and `stuck`.
- `failure_reasons` lists the explainers of a failure. Those of a refused request are in `refusals`.
"""
