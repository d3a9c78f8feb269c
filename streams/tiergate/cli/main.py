"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import io
import os
import sys
from collections.abc import Callable

import typer

from tiergate.cli.ask import ask, send
from tiergate.cli.broker import broker
from tiergate.cli.budget import budget
from tiergate.cli.chat import chat
from tiergate.cli.conversation_tests import test
from tiergate.cli.demo import demo
from tiergate.cli.discover import discover
from tiergate.cli.eval_cache import eval_cache
from tiergate.cli.eval_knowledge import eval_knowledge
from tiergate.cli.eval_routing import eval_routing
from tiergate.cli.explain import explain
from tiergate.cli.forget import forget
from tiergate.cli.gate import gate
from tiergate.cli.init import init
from tiergate.cli.learn import learn
from tiergate.cli.notices import hold, invalidate, release
from tiergate.cli.replay import replay
from tiergate.cli.report import report
from tiergate.cli.resend import resend
from tiergate.cli.run import run
from tiergate.cli.serve import serve
from tiergate.cli.shadow import shadow
from tiergate.cli.simulate import simulate
from tiergate.cli.train import train
from tiergate.core.errors import TiergateError

app = typer.Typer(
    help="Answers customer chat from Kafka by the cheapest path that is good enough.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
COMMANDS: tuple[Callable[..., None], ...] = (
    *(demo, init, broker, run, serve, ask, chat, send),
    *(report, explain, budget, invalidate, hold, release, resend, forget),
    *(train, learn, discover, test, simulate, shadow, replay, gate),
)
for command in COMMANDS:
    app.command()(command)
evaluate = typer.Typer(
    help="Measure routing, the caches or the help pages on your own data.", no_args_is_help=True
)
evaluate.command("routing")(eval_routing)
evaluate.command("cache")(eval_cache)
evaluate.command("knowledge")(eval_knowledge)
app.add_typer(evaluate, name="eval")


def main() -> None:
    # Our matrices are small, so more threads would only spin. numpy reads this when it loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="tiergate")
    except (TiergateError, OSError) as error:
        sys.exit(f"tiergate: {error}")
    except Exception as error:
        from aiokafka.errors import KafkaError

        if not isinstance(error, KafkaError):
            raise
        sys.exit(f"tiergate: Kafka: {error}")
