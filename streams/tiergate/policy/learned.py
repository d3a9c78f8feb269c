"""Where each tenant keeps what has been learnt from its traffic."""

from pathlib import Path

from tiergate.policy.confirmed import FILE_NAME as WORDINGS_FILE
from tiergate.settings import Settings

CLASSIFIER_FILE = "classifier.safetensors"
PREVIOUS_FILE = "previous.safetensors"


def learned_folder(settings: Settings, tenant: str) -> Path:
    """For a name from the settings, which allow only letters, digits, `_` and `-` in one. A
    request's own tenant may be any text, and must never be given."""
    return settings.folder / "learned" / tenant


def served_files(settings: Settings, tenant: str) -> list[Path]:
    """The files of that folder which decide a worker's answers."""
    return [learned_folder(settings, tenant) / name for name in (CLASSIFIER_FILE, WORDINGS_FILE)]
