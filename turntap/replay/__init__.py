"""Sends turntap's own requests: recorded turns again, the cases of a suite, and probes of a stack.

`tasks` decides what is sent, and `engines` where from: this process, or the nodes of a Ray cluster. A `matrix` of
settings makes a `plan` of arms. Every request goes through the `sender` to a `target` server, and `run_writer`
stores the exchange. `resumable_run` ties these together for replay, bench and sweep.
"""
