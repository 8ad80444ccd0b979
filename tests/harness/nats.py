"""Three NATS nodes on loopback, each with the configuration that is shipped."""

import os
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.harness.mqtt import Probe
from tests.harness.processes import Server, free_port, program

CONFIG = Path(__file__).parents[2] / "deploy/nats/nats-server.conf"


class Node(Server):
    def __init__(self, folder, name, route, routes):
        port = free_port()
        own = {
            "NODE": name,
            "STORE": f'"{folder / name}"',
            "CLIENTS": f"127.0.0.1:{free_port()}",
            "MQTT": f"127.0.0.1:{port}",
            "CLUSTER": route,
            "ROUTES": "[" + ",".join(f"nats://{other}" for other in routes) + "]",
        }
        super().__init__([program("nats-server"), "-c", CONFIG], port, folder / f"{name}.log", env=os.environ | own)
        self.url = f"mqtt://127.0.0.1:{port}"


@contextmanager
def cluster(folder):
    routes = [f"127.0.0.1:{free_port()}" for _ in "abc"]
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(Node(folder, name, route, routes)) for name, route in zip("abc", routes, strict=True)
        ]
        # The logs cannot tell that it is ready: a node that joins after the election never names the leader.
        for node in nodes:
            with Probe(node.port):
                pass
        yield nodes
