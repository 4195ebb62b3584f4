"""Makes the cases of a sweep, which `tasks.bench` sends and `analysis.sweep` reads.

Each case is asked with ever larger *catalogues* of tools: its right tools, among *distractors*. A *draw* is one
random choice of those.
"""
