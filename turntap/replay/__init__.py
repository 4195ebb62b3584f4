"""Sends turntap's own requests: recorded turns again, the cases of a suite, and probes of a stack.

`tasks` decides what is sent, and `engines` where from: this process, or the nodes of a Ray cluster. A `plan` lists
the arms, and every request goes through the `sender`. `resumable_run` joins these for replay, bench and sweep.
"""
