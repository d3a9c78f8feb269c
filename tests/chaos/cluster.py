"""Real brokers that a run can kill and start again."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil

from tests.harness import in_background
from tiergate.sandbox.broker import embedded_broker, free_port, new_cluster_id


class Cluster:
    def __init__(self, folder, size):
        self.size, self._folder, self._id = size, folder, new_cluster_id()
        self._ports = {node: (free_port(), free_port()) for node in range(1, size + 1)}
        self._running = {}
        self.bootstrap = ",".join(f"127.0.0.1:{port}" for port, _ in self._ports.values())

    def __enter__(self):
        # A node is ready only once most of the others are up.
        with ThreadPoolExecutor() as pool:
            list(pool.map(self.start, self._ports))
        return self

    def __exit__(self, *_):
        for node in list(self._running):
            self.kill(node)

    def start(self, node):
        port, controller = self._ports[node]
        voters = (f"{each}@127.0.0.1:{ports[1]}" for each, ports in self._ports.items())
        properties = {
            "node.id": str(node),
            "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}",
            "controller.quorum.voters": ",".join(voters),
            "offsets.topic.replication.factor": str(len(self._ports)),
        }
        broker = embedded_broker(port, self._folder / str(node), None, properties, ["-t", self._id])
        stack = ExitStack()
        self._running[node] = stack, stack.enter_context(in_background(broker))

    def kill(self, node, how=signal.SIGKILL):
        stack, guard = self._running.pop(node)
        for java in psutil.Process(guard.pid).children():
            os.kill(java.pid, how)
        stack.close()
