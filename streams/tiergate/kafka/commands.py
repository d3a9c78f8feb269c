"""Shell commands for Kafka's own tools, which errors and warnings print as the remedy."""

import json
import shlex
from collections.abc import Mapping

from tiergate.settings import Kafka

# The replica ids of each partition of each topic.
Assignments = Mapping[str, list[list[int]]]


def _format_command(tool: str, kafka: Kafka, *arguments: str) -> str:
    command = shlex.join([tool, "--bootstrap-server", kafka.servers.replace(" ", ""), *arguments])
    # The tools read TLS and SASL settings only from a file, and an error must not hold a password.
    needs_config = kafka.uses_tls or kafka.sasl
    return f"{command} --command-config client.properties" if needs_config else command


def format_config_command(kafka: Kafka, topic: str, config: Mapping[str, str]) -> str:
    settings = ",".join(f"{name}={value}" for name, value in config.items())
    arguments = "--alter", "--topic", topic, "--add-config", settings
    return _format_command("kafka-configs.sh", kafka, *arguments)


def format_partitions_command(kafka: Kafka, topic: str, partition_count: int) -> str:
    arguments = "--alter", "--topic", topic, "--partitions", str(partition_count)
    return _format_command("kafka-topics.sh", kafka, *arguments)


def format_reassignment_command(kafka: Kafka, assignments: Assignments) -> str:
    partitions = [
        {"topic": topic, "partition": index, "replicas": replicas}
        for topic, assignment in assignments.items()
        for index, replicas in enumerate(assignment)
    ]
    plan = json.dumps({"version": 1, "partitions": partitions}, separators=(",", ":"))
    arguments = "--execute", "--reassignment-json-file", "/dev/stdin"
    command = _format_command("kafka-reassign-partitions.sh", kafka, *arguments)
    return f"echo {shlex.quote(plan)} | {command}"
