"""Author ids: who wrote a message, as the training data names them.

An id is a type prefix and a hexadecimal digest. The prefix is a letter, so that a spreadsheet does
not read the id as a number.

- `w`: a customer, or a conversation that the shop named.
- `g`: a guest's conversation that the API server generated. One guest can get any number of them.
- `a`: a guest with no ids.

Authors of the last two types cannot be told apart, and are called anonymous.
"""

import re

from tiergate.core.digest import digest
from tiergate.state.erasures import Erasures, customer_name, guest_name

_GENERATED_CONVERSATION_PREFIX = "guest-"
_ERASABLE_AUTHOR = re.compile("[wg]([0-9a-f]{32})")
_ANONYMOUS_AUTHOR = re.compile("[ag][0-9a-f]{32}")


def writer_of(
    tenant: str, customer_id: str | None, conversation_id: str | None = None, id: str = ""
) -> str:
    """The same for all of a customer's messages, so that they can be capped, and found to be
    erased."""
    if customer_id:
        return writer_named(customer_name(tenant, customer_id))
    if conversation_id:
        prefix = "g" if conversation_id.startswith(_GENERATED_CONVERSATION_PREFIX) else "w"
        return prefix + guest_name(tenant, conversation_id).hex()
    return "a" + digest(tenant, "request", id).hex()


def writer_named(name: bytes) -> str:
    return f"w{name.hex()}"


def get_erasure_name(author: str) -> bytes:
    """Return the name by which an erasure finds `author`, or b"" if none can. A reviewed file may
    name an author in any way."""
    match = _ERASABLE_AUTHOR.fullmatch(author)
    return bytes.fromhex(match[1]) if match else b""


def is_erased(writer: str, written_at: int, erasures: Erasures) -> bool:
    name = get_erasure_name(writer)
    return bool(name) and erasures.covers(name, written_at)


def get_row_author(author: str, text: str) -> str:
    """Return the author to store with `text`. All anonymous repeats of a text get the same one,
    and other texts get others, so that the caps per author do not apply to all guests together."""
    if _ANONYMOUS_AUTHOR.fullmatch(author):
        return "a" + digest(text.encode(errors="replace")).hex()
    return author


def merge_anonymous(author: str) -> str:
    """Return one id for all anonymous authors, for checks that need distinct people."""
    return "anonymous" if _ANONYMOUS_AUTHOR.fullmatch(author) else author
