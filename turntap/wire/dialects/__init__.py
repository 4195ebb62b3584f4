"""Read tool calls that a model wrote as text. Start at `reader.read_text_calls`.

A *dialect* (`table`) is one way to write calls: a *body*, in one of a few `grammars`, between `markers`.
A *block* is a run of bodies within one set of markers. A *repair* is a slip that reading had to forgive.
"""
