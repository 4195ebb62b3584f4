"""A release gate: a candidate run held against a reference, row by row, within a manifest's budgets.

A *row* is a suite's category, or a recording's `fidelity` or `serving_failures`. A *summary* is one side's rows.
A *doubt* is a reason not to ship that belongs to no single row.
"""
