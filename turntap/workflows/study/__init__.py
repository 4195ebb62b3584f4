"""`turntap study`: runs the user's harness once for each arm, task and repeat. Each such start is a *play*.

`settings` and `plan` say what to play, and `runner` goes through the plays that the run does not yet hold.
`player` makes one play, behind a proxy of its own and under a `supervisor`, which ends all that the harness started.
"""
