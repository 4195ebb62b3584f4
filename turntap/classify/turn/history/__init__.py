"""Finds faults in a request's history: reasoning, calls or results that are missing, and ids or names that changed.

Where the server answered, only the latest round is judged. Each round is the latest once, and harnesses rightly
trim older ones. Where it refused, `refusals.history` searches all rounds for what its message names.
"""
