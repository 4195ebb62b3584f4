"""Comparisons: what changed from side A to side B, and whether the change is more than noise.

Two turns are *paired* if they answer the same *question*, which is one source turn: one replays the other, or both
replay a third. Two benches pair by case and two studies by task, and a case or a task is an *item*.

`comparison` is the entry point. It has `arms` choose what to compare, and `rates` measure every rate, each through
`change` or `item_change`.
"""
