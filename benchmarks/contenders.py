"""Starts each proxy of the benchmarks, and reads what its whole process tree has used. Needs Linux."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.traffic import API_KEY
from tests.support.sockets import free_port

_PEERS = Path(os.environ.get("TURNTAP_PEERS", Path.home() / ".cache" / "turntap-bench"))
PROGRAMS = {
    "nginx": shutil.which("nginx") or shutil.which("/usr/sbin/nginx"),
    "mitmproxy": shutil.which(_PEERS / "mitmproxy/bin/mitmdump"),
    "LiteLLM": shutil.which(_PEERS / "litellm/bin/litellm"),
    "aiohttp": sys.executable,
    "turntap": sys.executable,
    "turntap --repair": sys.executable,
}
BASELINE = "turntap, baseline"
"""The name of another checkout of turntap, to compare a change with."""
_OFFLINE = {"LITELLM_TELEMETRY": "False", "DO_NOT_TRACK": "1"} | {
    f"LITELLM_LOCAL_{data}": "True"
    for data in (
        "MODEL_COST_MAP",
        "ANTHROPIC_BETA_HEADERS",
        "BLOG_POSTS",
        "AUTOROUTER_PRESETS",
        "POLICY_TEMPLATES",
    )
}
_NGINX_CONFIG = """daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off; keepalive_requests 1000000; client_body_buffer_size 1m;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    upstream model { server 127.0.0.1:%d; keepalive 8; keepalive_requests 1000000; }
    server {
        listen 127.0.0.1:%d;
        location / {
            proxy_pass http://model; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off;
        }
    }
}"""
_LITELLM_CONFIG = """model_list:
  - {model_name: m, litellm_params: {model: openai/m, api_base: "http://127.0.0.1:%d/v1", api_key: none}}
general_settings: {master_key: %s}
litellm_settings: {telemetry: false}"""


def _nginx(folder: Path, upstream: int, port: int) -> str:
    (folder / "nginx.conf").write_text(_NGINX_CONFIG % (upstream, port))
    return "-p . -c nginx.conf -e stderr"


def _mitmproxy(folder: Path, upstream: int, port: int) -> str:
    streaming = "--set stream_large_bodies=1 --set store_streamed_bodies=true"
    return (
        f"-q --mode reverse:http://127.0.0.1:{upstream}@127.0.0.1:{port} --set confdir=. -w flows {streaming}"
    )


def _litellm(folder: Path, upstream: int, port: int) -> str:
    (folder / "litellm.yaml").write_text(_LITELLM_CONFIG % (upstream, API_KEY))
    return f"--config litellm.yaml --host 127.0.0.1 --port {port}"


def _aiohttp(folder: Path, upstream: int, port: int) -> str:
    shutil.copy(Path(__file__).with_name("aiohttp_forwarder.py"), folder)
    return f"aiohttp_forwarder.py {upstream} {port}"


def _turntap(folder: Path, upstream: int, port: int) -> str:
    return f"-m turntap serve --upstream http://127.0.0.1:{upstream} --port {port} --run r --db turntap.db"


_ARGUMENTS: dict[str, Callable[[Path, int, int], str]] = {
    "nginx": _nginx,
    "mitmproxy": _mitmproxy,
    "LiteLLM": _litellm,
    "aiohttp": _aiohttp,
    "turntap": _turntap,
    "turntap --repair": lambda *where: f"{_turntap(*where)} --repair",
}


class Contender:
    """One running proxy. With `checkout`, turntap is imported from that folder."""

    def __init__(
        self, name: str, folder: Path, upstream: int, checkout: Path | None, flags: Sequence[str]
    ) -> None:
        self.name, self.port, self.database = name, free_port(), folder / "turntap.db"
        self._log = folder / "log"
        command = [str(PROGRAMS[name]), *_ARGUMENTS[name](folder, upstream, self.port).split(), *flags]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                env=os.environ | _OFFLINE | ({"PYTHONPATH": str(checkout)} if checkout else {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def wait_until_listening(self) -> None:
        deadline = time.monotonic() + 180
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionRefusedError):
                return socket.create_connection(("127.0.0.1", self.port)).close()
            time.sleep(0.1)
        raise RuntimeError(f"{self.name} did not start:\n{self._log.read_text()[-2000:]}")

    def tree(self) -> list[int]:
        found = [self.process.pid]
        for pid in found:
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                with suppress(OSError):  # the thread has ended
                    found += map(int, children.read_text().split())
        return found

    def processor_time(self) -> float:
        """Seconds so far, by the clock ids that clock_getcpuclockid(3) gives."""
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self.tree())

    def settle(self) -> None:
        """Waits until all work that was put off has been done."""
        for _ in range(300):
            before = self.processor_time()
            time.sleep(0.3)
            if self.processor_time() - before < 0.005:
                return

    def megabytes(self, field: str) -> list[float]:
        """For each process: VmRSS is its memory now, and VmHWM the most so far."""
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in self.tree()]
        return [int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6 for status in statuses]

    def stop(self) -> float:
        """Returns the processor time that shutting down took."""
        before = self.processor_time()
        self.process.terminate()
        usage = os.wait4(self.process.pid, 0)[2]
        self.process.returncode = 0
        return usage.ru_utime + usage.ru_stime - before


@contextmanager
def started(
    name: str, upstream: int, checkout: Path | None = None, flags: Sequence[str] = ()
) -> Iterator[Contender]:
    with TemporaryDirectory() as folder:
        contender = Contender(name, Path(folder), upstream, checkout, flags)
        try:
            contender.wait_until_listening()
            yield contender
        finally:
            contender.process.terminate()
            contender.process.wait()


def print_table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(f"\n{title}\n")
    for row in (headings, ["---", *["---:"] * (len(headings) - 1)], *rows):
        print(f"| {' | '.join(row)} |", flush=True)
