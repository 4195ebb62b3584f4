"""Scores: whether each call was the right one, by the answer key that its exchange carries.

The *AST score* matches calls against the key. The *executable score* runs them on the user's provider.
"""
