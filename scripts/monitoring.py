#!/usr/bin/env python3
"""Install the programs that `make test-monitoring` needs, and print their folders.

What is missing goes into $TURNTAP_MONITORING (default ~/.cache/turntap/monitoring). Prometheus is unpacked from
the system's Debian package, since conda-forge's has no promtool. That needs no root, and starts no service.
otel-tui, from conda-forge, is a viewer of traces that is built on the OpenTelemetry Collector's own receiver.
"""

import argparse
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # for when this file is run by its path

from scripts.install_cache import InstallCache, call, conda_environment

CACHE = InstallCache("TURNTAP_MONITORING", "monitoring")


def prometheus() -> Path:
    """The folder that holds `prometheus` and `promtool`."""
    found = shutil.which("promtool")
    if found and Path(found).with_name("prometheus").exists():
        return Path(found).parent
    return CACHE.installed("prometheus", "debian", _unpack_prometheus) / "usr/bin"


def otel_tui() -> Path:
    """The folder that holds `otel-tui`."""
    package = "otel-tui=0.7.1"
    return CACHE.installed("otel-tui", package, lambda folder: conda_environment(folder, package)) / "bin"


def _unpack_prometheus(folder: Path) -> None:
    if not shutil.which("apt-get"):
        sys.exit(
            "Install Prometheus with your package manager, so that prometheus and promtool are on the PATH."
        )
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        Path("lists/partial").mkdir(parents=True)
        apt = ("apt-get", "-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}")
        call(*apt, "update")
        for name in ("prometheus", "promtool"):  # a release may have both in the first
            if not (folder / "usr/bin" / name).exists():
                call(*apt, "download", name)
                call("dpkg-deb", "--extract", next(Path().glob(f"{name}_*.deb")), folder)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    try:
        print(prometheus(), otel_tui(), sep="\n")
    except KeyboardInterrupt:
        sys.exit(130)
