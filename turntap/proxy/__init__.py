"""Forward and record.

`server` speaks HTTP to the client, a `Flow` carries one request to the upstream and its reply back, a `Tap`
records both, and `proxy` sets it all up. Nothing here parses a conversation: that is done in another process.
"""
