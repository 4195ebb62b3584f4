"""The release gate: whether a candidate run is no worse than a reference, row by row, within a manifest's budgets.

A *row* is a suite's category, or a recording's `fidelity` or `serving_failures`. A *summary* is one run's rows.
A blocking warning is a reason not to ship that belongs to no single row. In JSON, those are called `doubts`.
"""
