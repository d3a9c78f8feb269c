"""How every client reaches the cluster."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import KafkaError

from tiergate.core.errors import TiergateError
from tiergate.kafka.tokens import TokenProvider
from tiergate.settings import Kafka

DIAGNOSIS_SECONDS = 5
CLOSE_TIMEOUT_SECONDS = 0.05
# How often clients look for partitions that have been added, and topics that have been made anew.
METADATA_SECONDS = 2


def tls_context(kafka: Kafka) -> ssl.SSLContext | None:
    if not kafka.uses_tls:
        return None
    ca_file, cert_file, key_file = kafka.ca_file, kafka.cert_file, kafka.key_file
    try:
        context = ssl.create_default_context(cafile=ca_file)
        if cert_file:
            context.load_cert_chain(cert_file, key_file)
    except OSError as error:
        files = ", ".join(str(each) for each in (ca_file, cert_file, key_file) if each)
        raise TiergateError(f"cannot load {files} for TLS: {error.strerror}") from None
    return context


def _security(kafka: Kafka) -> dict[str, Any]:
    transport = "SSL" if kafka.uses_tls else "PLAINTEXT"
    if not kafka.sasl:
        return {"security_protocol": transport, "ssl_context": tls_context(kafka)}
    sasl = kafka.sasl
    return {
        "security_protocol": f"SASL_{transport}",
        "ssl_context": tls_context(kafka),
        "sasl_mechanism": sasl.mechanism,
        "sasl_plain_username": sasl.username,
        "sasl_plain_password": sasl.password and sasl.password.get_secret_value(),
        "sasl_oauth_token_provider": TokenProvider(sasl) if sasl.token_function else None,
    }


def limit_close_time(network_client: Any) -> None:
    """Abort connections that do not close at once. A broker can leave TLS's close_notify
    unanswered while a fetch is pending, and the event loop would wait 30 s for it."""
    close = network_client.close

    async def close_or_abort() -> None:
        loop = asyncio.get_running_loop()
        writers = filter(None, (conn._writer for conn in network_client._conns.values()))
        timers = [loop.call_later(CLOSE_TIMEOUT_SECONDS, w.transport.abort) for w in writers]
        try:
            await close()
        finally:
            for timer in timers:
                timer.cancel()

    network_client.close = close_or_abort


@asynccontextmanager
async def connected(client_type: Any, kafka: Kafka, **options: Any) -> AsyncIterator[Any]:
    """Starts one of aiokafka's clients, and stops it on leaving."""
    options |= _security(kafka)
    client = client_type(bootstrap_servers=kafka.servers, client_id="tiergate", **options)
    limit_close_time(network_client := getattr(client, "client", None) or client._client)
    try:
        try:
            await client.start()
        except (KafkaError, OSError, ValueError) as error:
            hint = "check the [kafka] settings" if kafka.bootstrap else "start `tiergate run` first"
            cause = await _why_unreachable(kafka) or error
            raise TiergateError(
                f"cannot reach Kafka at {kafka.servers}: {cause}; {hint}"
            ) from error
        # aiokafka takes the refusal of a token for a welcome, and is then told of no brokers.
        if kafka.sasl and kafka.sasl.token_function and not network_client.cluster.brokers():
            raise TiergateError(f"the broker refused the token from {kafka.sasl.token_function}")
        yield client
    finally:
        # A consumer's stop raises CancelledError unless its own tasks have had a turn.
        await asyncio.sleep(0)
        await (client.stop() if hasattr(client, "stop") else client.close())


async def _why_unreachable(kafka: Kafka) -> str | None:
    """Connects once more to learn the cause: aiokafka raises the same error for every cause."""
    try:
        host, port, _ = collect_hosts(kafka.servers, randomize=False)[0]
        async with asyncio.timeout(DIAGNOSIS_SECONDS):
            (await create_conn(host, port, **_security(kafka))).close()
    except (KafkaError, OSError, ValueError) as error:
        return str(error) or type(error).__name__
    return None
