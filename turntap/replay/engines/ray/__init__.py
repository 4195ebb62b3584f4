"""The engine that sends from the nodes of a Ray cluster.

The *driver* is the turntap command. It packs each episode into a *parcel*, which Ray hands to a *node* that has a
stack. The node sends it and returns a *report*. Only the driver writes, so whatever Ray runs twice is stored once.
"""

import os

# Ray reads these when it is imported. A value that the user has set stands.
_RAY_DEFAULTS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # which would answer SIGTERM with a stack dump
}
for _name, _value in _RAY_DEFAULTS.items():
    os.environ.setdefault(_name, _value)
