"""The corpus of real traffic, as test cases."""

import json
from pathlib import Path

from turntap.wire.exchange import Ending, Exchange

FOLDER = Path(__file__).parent.parent / "corpus"


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().split(b"\n") if line]


CAPTURED = [case for path in sorted(FOLDER.glob("captured/*.jsonl")) for case in read_lines(path)]
CASES = CAPTURED + read_lines(FOLDER / "reported.jsonl")
BY_NAME = {case["name"]: case for case in CASES}
MISJUDGED = read_lines(FOLDER / "misjudged.jsonl")
DIALECT_EXAMPLES = read_lines(FOLDER / "dialects.jsonl")


def exchange_of(case):
    request, response = case["request"], case["response"]
    body = request.get("body")
    headers = [("Content-Type", response.get("content_type")), ("Server", response.get("server"))]
    return Exchange(
        method=request["method"],
        path=request["path"],
        request_body=(body if isinstance(body, str) else json.dumps(body)).encode(),
        status=response["status"],
        response_headers=[(name, value) for name, value in headers if value],
        response_body=response["body"].encode(),
        ending=Ending.UPSTREAM_CUT if response.get("cut") else Ending.COMPLETE,
    )
