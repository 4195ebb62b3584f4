"""Judging and linking a list of exchanges, without a database."""

from operator import attrgetter

from turntap.classify.linking import MemoryIndex, link, sighting_of
from turntap.classify.turn.classifier import judge


def place(exchanges):
    """Each exchange's placement, in the order given."""
    index, placed = MemoryIndex(), {}
    for seq, exchange in enumerate(sorted(exchanges, key=attrgetter("ended")), 1):
        placed[id(exchange)] = link(index, seq, sighting_of(exchange, judge(exchange)))
    return [placed[id(exchange)] for exchange in exchanges]


def numbered(labels):
    """Equal labels get one number, counted from 1 in order of appearance."""
    numbers = {}
    return [numbers.setdefault(label, len(numbers) + 1) for label in labels]


def episodes_and_turns(exchanges):
    nodes = [placement.turn for placement in place(exchanges)]
    return numbered(node.episode for node in nodes), numbered(node.seq for node in nodes)
