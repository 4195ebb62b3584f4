"""The HTTP/1.1 server and client of the forwarding path. It knows nothing of models."""
