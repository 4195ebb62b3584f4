"""Joins attempts into turns, and turns into episodes.

`link_input` reduces an attempt to hashes. `linker` takes attempts in the order in which they ended, and files each
turn in a `LinkIndex` under the keys that its retry or its continuation will also produce, so nothing ever scans
earlier turns. `retries` and `parents` hold the rules for those two searches.
"""
