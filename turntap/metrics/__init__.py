"""Serves a recorder's metrics to Prometheus.

`tally` counts settled turns in the indexer's process. `totals` adds those counts up in the recorder's process, which
outlives an indexer, and `health` watches the recorder there. `exposition` writes both out for `server`.
"""
