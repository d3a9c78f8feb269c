"""Child processes that end with their parent, even when the parent is killed outright.

The child runs under a guard: this file, as a script. The guard reads a pipe that only the parent
holds open, and stops the child when it closes.
"""

import asyncio
import contextlib
import signal
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

GRACE_SECONDS = 45


@contextlib.asynccontextmanager
async def child_process(
    command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Run `command` with its output in `log`. On leaving, stop it and wait until it has gone."""
    with log.open("wb") as output:
        guard = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", __file__, *command),
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=env,
            # Ctrl-C must reach the parent alone, which stops its children in the right order.
            start_new_session=True,
        )
    assert guard.stdin
    try:
        yield guard
    finally:
        guard.stdin.close()
        await guard.wait()


def _guard(command: Sequence[str]) -> int:
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def stop_when_orphaned() -> None:
        # Unbuffered: a daemon thread inside a buffered read aborts the interpreter's exit.
        sys.stdin.buffer.raw.read(1)  # type: ignore[union-attr]
        child.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(GRACE_SECONDS)
        child.kill()

    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    threading.Thread(target=stop_when_orphaned, daemon=True).start()
    return child.wait()


if __name__ == "__main__":
    sys.exit(_guard(sys.argv[1:]))
