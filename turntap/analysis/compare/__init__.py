"""Comparisons: what changed from side A to side B, and whether the change is more than noise.

Two turns are *paired* if they answer the same *question*, which is one source turn: one replays the other, or both
replay a third. `comparison` chooses the arms and compares them, and `change` measures one rate.
"""
