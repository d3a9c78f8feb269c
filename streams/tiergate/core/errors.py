"""The errors that users are meant to see, and how any other is logged."""

import logging
import traceback

log = logging.getLogger(__name__)


class TiergateError(Exception):
    """Something that the user can fix. The message is one line that names the cause."""


class Refusal(Exception):
    """A tool's function raises this to say no, with a reason that the customer may be told."""


def report_bug(error: Exception) -> None:
    """Logs where it struck. The error's own text is left out, since it could quote a customer."""
    where = traceback.extract_tb(error.__traceback__)[-1]
    log.error("a bug: %s in %s, line %s", type(error).__name__, where.filename, where.lineno)
