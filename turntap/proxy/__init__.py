"""Forwards a harness's requests to its server, and records them. Also plays a recording back.

`proxy` sets it all up. A `Flow` carries one request to the upstream and its reply back, and an `ExchangeRecorder`
records both. A *hook* may rewrite or refuse a turn and filter its reply. Only hooks parse a conversation here:
classifying it is left to another process.
"""
