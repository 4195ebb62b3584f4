"""The only SQL.

A `Recorder` appends exchanges to a spool beside the database and never waits for anyone. Whoever opens the
`Store` drains the spools into SQLite and derives verdicts and links, so every reader sees all that was recorded.
"""
