"""Joins attempts into turns, and turns into episodes.

`linker` reduces each attempt to hashes, and takes attempts in the order in which they ended. It files each turn in a
`LinkIndex` under the keys that its retry or its continuation will also produce, so `search` scans no earlier turns.
`side_calls` then labels titles, subagents and summaries, through the same index.

Nothing is joined across runs or channels. A turn's attempts share one arm and one command. An episode may hold several
models, and only a label carries it from one command to the next.
"""
