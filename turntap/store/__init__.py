"""Keeps recordings on disk and queries them. It never classifies: `turntap.index` does.

A `Recorder` appends exchanges to a *spool* of files beside the SQLite database, and waits for no one. In the
database, *primary* tables hold what was recorded, and *derived* ones hold verdicts and links. A `Store` reads both.
Each exchange has a number, its `seq`, and a turn has the `seq` of its first attempt.
"""
