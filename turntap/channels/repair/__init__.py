"""What `--repair` does to a turn, with no I/O.

A *plan* is the set of changes that a request needs before this server takes it. It starts empty, and grows by one
step for each failure. A reply in the client's own API passes unchanged, unless a call in it needs fixing.

The proxy and replay both drive `attempts` and `reply`. `attempts` takes each plan from `plan` or `memory`, and
`request_edits` applies it. The `reply_*` modules are the parts of `reply`.
"""
