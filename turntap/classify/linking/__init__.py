"""Attempts into turns, and turns into episodes.

Attempts are given to `link` in the order in which they ended. Each turn is filed in an `Index` under hashes
that its retry or its continuation will also produce, so nothing ever scans earlier turns.
"""

from turntap.classify.linking.index import Index, Link, MemoryIndex, Node
from turntap.classify.linking.linker import Placement, link
from turntap.classify.linking.sighting import Sighting, sighting_of

__all__ = ["Index", "Link", "MemoryIndex", "Node", "Placement", "Sighting", "link", "sighting_of"]
