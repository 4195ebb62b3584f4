"""Reads the spool and classifies it. It is the only writer of verdicts."""
