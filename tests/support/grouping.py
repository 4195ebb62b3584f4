"""Classifies and links a list of exchanges, without a database."""

from operator import attrgetter

from turntap.classify.linking.link_index import MemoryLinkIndex
from turntap.classify.linking.linker import extract_link_input, link_attempt
from turntap.classify.turn.classifier import classify_exchange
from turntap.stacks.registry import STACK_RULES


def place(exchanges):
    """Each exchange's placement, in the order given."""
    index, placed = MemoryLinkIndex(), {}
    for seq, exchange in enumerate(sorted(exchanges, key=attrgetter("ended")), 1):
        link_input = extract_link_input(exchange, classify_exchange(exchange, STACK_RULES))
        placed[id(exchange)] = link_attempt(index, seq, link_input)
    return [placed[id(exchange)] for exchange in exchanges]


def numbered(labels):
    """Equal labels get one number, counted from 1 in order of appearance."""
    numbers = {}
    return [numbers.setdefault(label, len(numbers) + 1) for label in labels]


def episodes_and_turns(exchanges):
    nodes = [placement.turn for placement in place(exchanges)]
    return numbered(node.episode for node in nodes), numbered(node.seq for node in nodes)
