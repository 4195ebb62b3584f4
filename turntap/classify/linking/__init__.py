"""Joins attempts into turns, and turns into episodes.

`linker` reduces each attempt to hashes, and takes attempts in the order in which they ended. It files each turn in a
`LinkIndex` under the keys that its retry or its continuation will also produce, so `search` scans no earlier turns.
"""
