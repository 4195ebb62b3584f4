#!/usr/bin/env python3
"""Install six real coding agents, and print the folder that holds their commands. Linux only.

What is missing goes into $TURNTAP_AGENTS (default ~/.cache/turntap/agents): Node, Python, uv and ripgrep from
conda-forge, aider from PyPI, and the others from npm. Nothing is started, and no install script is run.
"""

import argparse
import os
import platform
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # for when this file is run by its path

from scripts.install_cache import InstallCache, call, conda_environment

CACHE = InstallCache("TURNTAP_AGENTS", "agents")
VERSIONS = {
    "opencode": "1.19.5",
    "claude": "2.1.358",
    "codex": "0.177.3",
    "qwen": "0.24.4",
    "cline": "3.0.76",
    "aider": "0.86.2",
}
# Qwen Code needs Node 22, and aider a Python before 3.13. Without ripgrep, opencode tries to download it.
RUNTIMES = ("nodejs=22", "python=3.12", "uv", "ripgrep")
CPU = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine())
# Each agent's package and the command in it. Most have one for each platform, and the general one fetches several.
NPM_PACKAGES = {
    "opencode": (f"opencode-linux-{CPU}", "bin/opencode"),
    "claude": (f"@anthropic-ai/claude-code-linux-{CPU}", "claude"),
    "cline": (f"@cline/cli-linux-{CPU}", "bin/cline"),
    "codex": ("@openai/codex", "bin/codex.js"),
    "qwen": ("@qwen-code/qwen-code", "cli-entry.js"),
}


def runtimes() -> Path:
    return CACHE.installed("runtimes", str(RUNTIMES), lambda to: conda_environment(to, *RUNTIMES)) / "bin"


def npm_agent(name: str) -> Path:
    package, command = NPM_PACKAGES[name]
    wanted = f"{package}@{VERSIONS[name]}"

    def build(folder: Path) -> None:
        env = os.environ | {"PATH": f"{runtimes()}{os.pathsep}{os.environ['PATH']}"}
        quiet = ("--no-audit", "--no-fund", "--no-update-notifier", "--no-package-lock", "--ignore-scripts")
        call(runtimes() / "npm", "install", "--prefix", folder, *quiet, wanted, env=env)

    path = CACHE.installed(name, wanted, build) / "node_modules" / package / command
    path.chmod(0o755)
    return path


def aider() -> Path:
    wanted = f"aider-chat=={VERSIONS['aider']}"  # it pins every package that it needs

    def build(venv: Path) -> None:
        uv = runtimes() / "uv"
        call(uv, "venv", "--python", runtimes() / "python", venv)
        call(uv, "pip", "install", "--python", venv / "bin/python", wanted)

    return CACHE.installed("aider", f"{wanted} {RUNTIMES}", build) / "bin/aider"


def install() -> Path:
    """Install what is missing, and return the folder of commands."""
    if sys.platform != "linux" or not CPU:
        sys.exit("The agents are installed only on Linux, on x86-64 or 64-bit Arm.")
    commands = {name: runtimes() / name for name in ("node", "rg")}
    with ThreadPoolExecutor(len(VERSIONS)) as pool:
        jobs = {name: pool.submit(npm_agent, name) for name in NPM_PACKAGES} | {"aider": pool.submit(aider)}
        commands |= {name: job.result() for name, job in jobs.items()}

    def link(folder: Path) -> None:
        folder.mkdir()
        for name, command in commands.items():
            (folder / name).symlink_to(command)

    return CACHE.installed("bin", str(commands), link)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    try:
        print(install())
    except KeyboardInterrupt:
        sys.exit(130)
