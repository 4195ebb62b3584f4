"""Reads the spool into the database, and classifies it. It is the only writer of verdicts.

Whoever opens the store *catches up* first, and a process beside each recorder does so all the time. Exchanges that
cannot be classified as they arrive, such as imported ones, wait in the *backlog*, which worker processes may share.
"""
