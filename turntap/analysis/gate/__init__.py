"""The release gate: whether a candidate run is no worse than a reference, row by row, within a manifest's budgets.

A *row* is a suite's category, or a *measure* of a whole run, such as `healthy` or `tool_limit`. A *summary* is one
run's rows. A *unit* is what a rate is a mean over: a case, an episode or a task.
A blocking warning is a reason not to ship that belongs to no single row. In JSON, those are called `doubts`.
"""
