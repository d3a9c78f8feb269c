"""The client for Python programs: it sends a message over Kafka, and awaits the reply."""

from tiergate.client.asynchronous import AsyncClient
from tiergate.client.blocking import Client
from tiergate.client.switchboard import NoReply
from tiergate.core.errors import TiergateError
from tiergate.core.events import Reply

__all__ = ["AsyncClient", "Client", "NoReply", "Reply", "TiergateError"]
