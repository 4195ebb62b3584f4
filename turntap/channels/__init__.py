"""How tools reach the model, with no I/O.

A *channel* is one way to carry tools: a subclass of `Channel`, listed in `registry`. On the way out,
`rewriting` hands it a *draft* of the request to edit. On the way back, `response_translator` turns the stack's
reply into what the client asked for. The *envelope* is the JSON object that a constrained model must write.
"""
