"""A cache folder of installed programs, for stack.py and agents.py."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path


class InstallCache:
    """The folder that an environment variable names, or else ~/.cache/turntap/NAME."""

    def __init__(self, variable: str, name: str) -> None:
        self.root = Path(os.environ.get(variable) or Path.home() / ".cache/turntap" / name).absolute()

    def installed(self, name: str, recipe: str, build: Callable[[Path], None]) -> Path:
        """A folder of the cache. Its stamp is written last, so an interrupted or outdated one is built again."""
        folder = self.root / name
        stamp = folder / ".recipe"
        self.root.mkdir(parents=True, exist_ok=True)
        with (self.root / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (stamp.exists() and stamp.read_text() == recipe):
                sys.stderr.write(f"Installing {name} into {self.root}.\n")
                stamp.unlink(missing_ok=True)
                if folder.exists():
                    shutil.rmtree(folder)
                build(folder)
                stamp.write_text(recipe)
        return folder


def call(*command: str | Path, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stderr[-2000:]}\n{Path(command[0]).name} failed. Run this again to go on from here.")
    return done.stdout


def conda_environment(folder: Path, *packages: str) -> None:
    if not shutil.which("micromamba"):
        sys.exit("micromamba is not on the PATH. Install it with your package manager, and try again.")
    channel = ("--override-channels", "--channel", "conda-forge")
    call("micromamba", "create", "--yes", "--prefix", folder, *channel, *packages)
