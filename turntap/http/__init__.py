"""The HTTP/1.1 server and client of the forwarding path, which keep exact bytes and know nothing of models.

The `server` gives each `ServerRequest` to a handler. The `client` makes a `Transfer` of each request that it sends.
"""
