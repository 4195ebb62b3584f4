"""What each agent needs to run unattended: approvals, and no telemetry. The server and the model are `run`'s job."""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path

from tests.agents.faults import Fault
from tests.agents.model import TASK

CODEX_IDLE_SECONDS = 8


@dataclass
class Settings:
    arguments: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # by their paths in HOME


def _on(*names):
    return dict.fromkeys(names, "1")


def _opencode(_):
    config = {"autoupdate": False, "share": "disabled", "permission": "allow"}
    features = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE")
    environment = _on(*(f"OPENCODE_DISABLE_{each}" for each in features)) | {"npm_config_offline": "true"}
    return Settings(["run", TASK], environment, {".config/opencode/opencode.json": json.dumps(config)})


def _claude(_):
    quiet = _on("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY")
    return Settings(["-p", TASK, "--allowedTools", "Bash"], quiet | _on("DISABLE_ERROR_REPORTING"))


def _codex(scenario):
    lines = ['approval_policy = "never"', 'sandbox_mode = "danger-full-access"']
    lines += ["check_for_update_on_startup = false", "analytics.enabled = false", "features.plugins = false"]
    arguments = ["exec", TASK]
    if Fault.NAMESPACES_DROPPED in scenario.faults:
        script = Path(__file__).with_name("mcp_server.py")
        lines += [
            "[mcp_servers.repo]",
            f'command = "{sys.executable}"',
            f'args = ["{script}"]',
            "required = true",
        ]
    if Fault.SLOW_CALL in scenario.faults:
        for setting in (f"stream_idle_timeout_ms={CODEX_IDLE_SECONDS * 1000}", "stream_max_retries=0"):
            arguments += ["-c", f"model_providers.turntap.{setting}"]
    return Settings(arguments, files={".codex/config.toml": "\n".join(lines)})


def _qwen(_):
    config = {
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "general": {"enableAutoUpdate": False},
    }
    return Settings(["--yolo", "-p", TASK], files={".qwen/settings.json": json.dumps(config)})


def _cline(_):
    return Settings(["--auto-approve", "true", TASK], _on("CLINE_NO_AUTO_UPDATE", "CLINE_TELEMETRY_DISABLED"))


def _aider(_):
    quiet = [
        "--analytics-disable",
        "--no-check-update",
        "--no-show-release-notes",
        "--no-show-model-warnings",
    ]
    return Settings(
        [*quiet, "--yes-always", "--edit-format", "diff", "--map-tokens", "0", "--message", TASK, "calc.py"],
        {"LITELLM_LOCAL_MODEL_COST_MAP": "True"},
        {".aider/caches/model_prices_and_context_window.json": '{"none": {}}'},  # or it would download them
    )


SETTINGS = {
    "opencode": _opencode,
    "claude": _claude,
    "codex": _codex,
    "qwen": _qwen,
    "cline": _cline,
    "aider": _aider,
}
