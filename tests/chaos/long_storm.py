"""The long chaos run, on three brokers: `make chaos`."""

import json
import random
import tempfile
from pathlib import Path

import typer

from tests.chaos.cluster import Cluster
from tests.chaos.storm import FAULTS, Storm
from tiergate.settings import Kafka


def main(requests: int = 60_000, rounds: int = 4, rate: int = 100, seed: int = 0):
    """The default rate leaves two cores the room to work off each fault's backlog."""
    faults = list(FAULTS * rounds)
    random.Random(seed).shuffle(faults)
    folder = Path(tempfile.mkdtemp(prefix="tiergate-chaos-"))
    print(f"Logs are in {folder}")
    with Cluster(folder / "brokers", 3) as cluster:
        print(
            json.dumps(
                Storm(cluster, folder, rate, seed, Kafka().session_seconds).run(faults, requests),
                indent=2,
            )
        )


if __name__ == "__main__":
    typer.run(main)
