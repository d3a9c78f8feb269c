"""Writes the sandbox's settings and the sample pack into a folder."""

import re
import shutil
from pathlib import Path

from tiergate.core.errors import TiergateError

HERE = Path(__file__).parent
NAMES = ("tiergate.toml", "pack")
# The demo and the benchmarks simulate far more traffic than these lines of the template allow.
_SPEND_CAP_COMMENT = re.compile(
    r"^# (?=(?:bill_per_day|bill_per_month|requests_per_second) )", re.M
)


def write_starter(folder: Path, *, with_spend_caps: bool = False) -> Path:
    """Return the path of the new settings file. `with_spend_caps` enables its ceilings on the
    total spend, and the request rate that they suit."""
    for name in NAMES:
        if (folder / name).exists():
            raise TiergateError(f"{folder / name} exists already; choose another folder")
    # File by file: copying the tree would copy a read-only installation's modes too.
    for source in (HERE / "tiergate.toml", *(HERE / "pack").rglob("*.*")):
        target = folder / source.relative_to(HERE)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    settings_file = folder / "tiergate.toml"
    if with_spend_caps:
        settings_file.write_text(
            _SPEND_CAP_COMMENT.sub("", settings_file.read_text("utf-8")), "utf-8"
        )
    return settings_file
