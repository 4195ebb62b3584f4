"""Drives `next_plan` against a server that is a function, for tests of repair plans."""

import json
from typing import NamedTuple

from tests.support.replies import encoded, exchange
from turntap.channels.draft import RewriteOptions
from turntap.channels.repair.plan import (
    PlannedRequest,
    RepairPlan,
    next_plan,
    plan_for_stack,
    rewrite_for_plan,
)
from turntap.classify.turn.classifier import classify_exchange
from turntap.stacks.registry import STACK_RULES
from turntap.wire.apis import detect_api, read_request

MAX_SENDS = 8


class Repaired(NamedTuple):
    plan: RepairPlan | None  # None: repair gave up
    planned: PlannedRequest
    path: str
    body: dict  # the last that was sent
    extra_requests: int


def parsed(path, body):
    return read_request(detect_api("POST", path), encoded(body))


def repair(path, body, server, plan=None, stack=None):
    """Send until `server(path, body)` returns None. It refuses with a message, or with a status and a reply."""
    request, plan = parsed(path, body), plan or RepairPlan()
    plan = plan_for_stack(plan, request, stack) if stack else plan
    for extra in range(MAX_SENDS):
        planned = rewrite_for_plan(request, plan, RewriteOptions(stack=stack))
        assert request.body == body, "the client's request was changed in place"
        sent = planned.sent
        sent_path, sent_body = sent.path or path, json.loads(sent.body) if sent.body else body
        if refusal := server(sent_path, sent_body):
            status, reply = (400, refusal) if type(refusal) is str else refusal
            reply = {"error": {"message": reply}} if type(reply) is str else reply
            made = exchange(body, reply, path=path, status=status)
            made.channel, made.sent_body, made.sent_path = "repair", sent.body, sent.path
            made.notes |= sent.notes | {"live_repairs": list(planned.live_repairs)}
            plan = next_plan(plan, classify_exchange(made, STACK_RULES, stack))
        if not refusal or plan is None:
            return Repaired(plan, planned, sent_path, sent_body, extra)
    raise AssertionError("the plans never end")
