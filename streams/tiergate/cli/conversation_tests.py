"""`tiergate test`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tiergate.cli.options import AsJson, Config, settings_from
from tiergate.cli.verdicts import SIMULATED, show, verdict

if TYPE_CHECKING:
    from tiergate.promotion.conversation_tests import ConversationTests


def test(config: Config = None, as_json: AsJson = False) -> None:
    """Play the conversations in each pack's tests/ folder. It needs no broker or worker."""
    from tiergate.cli.running import run_async
    from tiergate.promotion.conversation_tests import run_tests

    settings = settings_from(config)
    report = run_async(run_tests(settings))
    show(report, tests_in_words(report), as_json, report.passed)


def tests_in_words(report: ConversationTests) -> Iterator[str]:
    for each in report.conversations:
        yield f"{'FAIL' if each.mismatches else 'ok':4}  {each.file}: {each.name}"
    for folder in report.untested:
        yield f"There are no conversation tests in {folder}."
    if report.conversations:
        yield f"\n{SIMULATED}" if report.simulated else ""
        yield from verdict("The conversation tests", report.failures)
