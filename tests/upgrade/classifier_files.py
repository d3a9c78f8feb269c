"""Reads classifier files without Tiergate, so a release's interpreter can run this too."""

import json
from hashlib import sha256

from safetensors import safe_open


def describe_classifier_file(path):
    """Return the file's format version, its facts, and each other array's type, shape and hash."""
    with safe_open(path, "np") as file:
        names, header = file.keys(), file.metadata()
        arrays = {name: file.get_tensor(name) for name in names}
    return {
        "format": header["tiergate_classifier"],
        "facts": json.loads(arrays.pop("facts").tobytes()),
        "arrays": {
            name: f"{array.dtype} {array.shape} {sha256(array.tobytes()).hexdigest()[:16]}"
            for name, array in sorted(arrays.items())
        },
    }
