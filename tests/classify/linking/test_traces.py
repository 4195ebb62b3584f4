"""Real clients' traffic with its true grouping. It quotes other projects' prompts, so it is not kept here."""

import json
import os
import random
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from tests.support.corpus import read_lines
from tests.support.grouping import numbered, place
from turntap.classify.turn.classifier import classify_exchange
from turntap.proxy.exchange_recorder import read_labels
from turntap.stacks.registry import STACK_RULES
from turntap.wire.exchange import Ending, Exchange

pytestmark = pytest.mark.traces

FOLDER = Path(os.environ.get("TURNTAP_TRACES", "")).absolute()


@pytest.fixture(scope="module")
def traces():
    found = {path.stem: read_lines(path) for path in sorted(FOLDER.glob("*.jsonl"))}
    assert found, "TURNTAP_TRACES must name a folder of traces"
    return found


def exchange_of(line, start, connection):
    request, response = line["request"], line["response"]
    ended = start + line["duration"]
    ending = Ending.UPSTREAM_CUT if response.get("cut") else Ending.COMPLETE
    arrived = None if response.get("hang") else start if response.get("stall") else ended
    return Exchange(
        path=read_labels(request["path"], []).path,
        request_headers=list(request["headers"].items()),
        request_body=json.dumps(request["body"]).encode(),
        status=response.get("status"),
        response_body=response.get("body", "").encode(),
        started=start,
        first_byte=arrived,
        last_byte=arrived,
        ended=ended,
        reads=int(arrived is not None),
        ending=Ending.CLIENT_LEFT if line.get("client_hung_up") else ending,
        connection=connection,
    )


def wrongly_grouped(traces, start_of):
    """The traces, linked as one run, that are split or joined wrongly, or mixed up with another."""
    lines = [(name, at, line) for name, trace in traces.items() for at, line in enumerate(trace)]
    exchanges = [
        exchange_of(line, start_of(name, at, line), f"{name} {line['conn']}") for name, at, line in lines
    ]
    nodes, owners = defaultdict(list), defaultdict(set)
    for (name, _, _), placement in zip(lines, place(exchanges), strict=True):
        nodes[name].append(placement.turn)
        owners[placement.turn.episode].add(name)

    def is_right(name):
        truth = [line["truth"] for line in traces[name]]
        return (
            numbered(node.episode for node in nodes[name]) == numbered(each["episode"] for each in truth)
            and numbered(node.seq for node in nodes[name])
            == numbered((each["episode"], each["turn"]) for each in truth)
            and all(owners[node.episode] == {name} for node in nodes[name])
        )

    return [name for name in traces if not is_right(name)]


def as_recorded(name, at, line):
    return 1000 + line["t"]


def test_each_trace_alone(traces):
    assert [name for name in traces if wrongly_grouped({name: traces[name]}, as_recorded)] == []


def succeeds(trace):
    """Its model's replies were all of some use, though the server may have failed on the way."""
    last = trace[-1]
    outcomes = {classify_exchange(exchange_of(line, 0, None), STACK_RULES).verdict.outcome for line in trace}
    return last["truth"]["turn"] > 1 and last["response"].get("status") == 200 and "empty" not in outcomes


def in_random_order(group, draw):
    order = [name for name, trace in group.items() for _ in trace]
    draw.shuffle(order)
    starts = {name: [slot * 0.35 for slot, owner in enumerate(order) if owner == name] for name in group}
    return lambda name, at, line: 1000 + starts[name][at]


def at_their_own_pace(group, draw):
    offsets = {name: draw.uniform(0, 0.2) for name in group}
    return lambda name, at, line: 1000 + offsets[name] + line["t"]


@pytest.mark.parametrize("schedule", [in_random_order, at_their_own_pace])
def test_a_harness_s_successful_traces_interleaved_in_one_run(traces, schedule):
    by_harness = defaultdict(dict)
    for name, trace in traces.items():
        if succeeds(trace):
            by_harness[name.rpartition("-")[0]][name] = trace
    draw = random.Random(1)
    groups = list(by_harness.values()) * 20
    wrong = [name for group in groups for name in wrongly_grouped(group, schedule(group, draw))]
    tried = sum(map(len, groups))
    print(f"{tried - len(wrong)} of {tried} grouped exactly; wrong: {Counter(wrong)}")
    assert len(wrong) <= 0.07 * tried
