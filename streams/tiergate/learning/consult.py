"""The port through which learning asks the large model."""

from collections.abc import Awaitable, Callable

# Takes the system prompt and the user's text. Gives the model's text, or None when the call was
# denied or failed.
Consult = Callable[[str, str], Awaitable[str | None]]
