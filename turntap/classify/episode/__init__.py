"""Decides all that is known about a turn beyond its own attempt: from its retries, its episode and its run.

`turn_verdict` makes the decision, from `TurnFacts`. `detectors` lists the findings that span turns, and `suite_case`
reads what a bench or a sweep adds. The indexer stores the result, and every reader takes it as it is.
"""
