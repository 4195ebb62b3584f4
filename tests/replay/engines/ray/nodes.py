"""A real Ray cluster that stays on loopback. Run as a script, this is one of its nodes.

`ray start` will not do: Ray 2.61 asks three clouds' metadata services who it is, and tells its makers that
reporting is off, from a process that no flag leaves out. Nor will it let a second node join on loopback.
"""

import json
import os
import secrets
import select
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory

LOOPBACK = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(16),
    # Despite its name: with 0, Ray takes 127.0.0.1 as its address, and does not look for a route outwards.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
_SYSTEM = {
    "enable_metrics_collection": False,
    "health_check_initial_delay_ms": 0,  # a killed node is missed before the next test begins
    "health_check_period_ms": 100,
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
}


class Node:
    """With a session of its own, by which we know the processes that are ours to end."""

    def __init__(self, env, **settings):
        self._popen = subprocess.Popen(
            [sys.executable, "-P", __file__, json.dumps(settings)],
            env=os.environ | LOOPBACK | env,
            cwd=settings["temp_dir"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )

    def wait_until_up(self):
        assert select.select([self._popen.stdout], [], [], 60)[0], "The node did not start."
        self.address, self.id = self._popen.stdout.readline().decode().split()
        return self

    @property
    def alive(self):
        return self._popen.returncode is None

    def processes(self):
        """Each one's command, by its id."""
        command = ["ps", "-ww", "-o", "pid=,args=", "-s", str(self._popen.pid)]
        lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
        return {int(pid): title for pid, title in (line.split(None, 1) for line in lines)}

    def kill(self):
        if self.alive:
            for pid in [*self.processes(), *self.processes()]:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self._popen.stdin.close()
            self._popen.stdout.close()
            self._popen.wait()


class Cluster:
    """Its head has no stack."""

    def __init__(self, folder):
        self.folder = folder
        self.head = Node({}, temp_dir=folder)
        self.nodes = [self.head]

    def add(self, **env):
        """A node with a stack. Wait until it is up."""
        node = Node(env, temp_dir=self.folder, gcs_address=self.head.address, resources={"turntap": 1})
        self.nodes.append(node)
        return node


@contextmanager
def ray_cluster():
    with TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:  # short: it holds sockets
        cluster = Cluster(folder)
        try:
            cluster.head.wait_until_up()
            yield cluster
        finally:
            for node in reversed(cluster.nodes):
                node.kill()


def _serve(settings):
    from unittest.mock import patch

    from ray._private.node import Node
    from ray._private.parameter import RayParams

    head = "gcs_address" not in settings
    sockets = f"{settings['temp_dir']}/{os.getpid()}"
    parameters = RayParams(
        node_ip_address="127.0.0.1",
        num_cpus=2,
        num_gpus=0,
        resources={"TPU": 0} | settings.pop("resources", {}),  # a TPU would be looked up in Google's metadata
        object_store_memory=200_000_000,
        raylet_socket_name=f"{sockets}.raylet",  # nodes that start together would choose the same
        plasma_store_socket_name=f"{sockets}.plasma",
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        min_worker_port=0,
        max_worker_port=0,
        dashboard_agent_listen_port=0,
        _system_config=_SYSTEM if head else None,
        **settings,
    )
    with patch.object(Node, "start_api_server"):  # the process that would ask and tell
        node = Node(parameters, head=head)
    print(node.gcs_address, node.node_id, flush=True)
    sys.stdin.read()  # so it ends with whoever started it


if __name__ == "__main__":
    _serve(json.loads(sys.argv[1]))
