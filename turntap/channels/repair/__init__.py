"""What `--repair` does to a turn, with no I/O.

A *plan* is the set of changes that a request needs before this server takes it. It starts empty, and grows by one
step for each failure. A reply in the client's own API passes unchanged, unless a call in it needs mending.
"""
