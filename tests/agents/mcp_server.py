"""An MCP server on standard input and output, with one tool: `run_tests`. Codex offers it in a namespace."""

import json
import subprocess
import sys

TOOL = {
    "name": "run_tests",
    "description": "Runs the repository's tests.",
    "inputSchema": {"type": "object", "properties": {}},
}


def answer(method, params):
    if method == "initialize":
        about = {"name": "repo", "version": "1"}
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": about,
        }
    if method == "tools/list":
        return {"tools": [TOOL]}
    if method == "tools/call":
        report = subprocess.run([sys.executable, "-B", "tests.py"], capture_output=True, text=True).stdout
        return {"content": [{"type": "text", "text": report}]}
    return {}


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            result = answer(message["method"], message.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
