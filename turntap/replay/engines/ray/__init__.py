"""The engine that sends from the nodes of a Ray cluster.

The *driver* is the turntap command. It packs each episode's tasks into an *order*, which Ray hands to a *node* that
has a stack. The node sends them and returns a *report*. Only the driver writes, so what Ray runs twice is stored once.
"""

import os

# Ray reads these when it is imported, which only this package does. A value that the user has set stands.
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("RAY_DISABLE_FAILURE_SIGNAL_HANDLER", "1")  # or SIGTERM would print a stack dump
