"""What a later release must keep of the JSON that an earlier one wrote."""

from fnmatch import fnmatchcase
from types import NoneType

from pytest import approx


def as_far_as(then, now):
    """`now` without the keys that later releases added to `then`."""
    if isinstance(then, dict):
        return {key: as_far_as(value, now[key]) for key, value in then.items()}
    if isinstance(then, list):
        return [as_far_as(*pair) for pair in zip(then, now, strict=True)]
    return now


def find_differences(recorded, current, volatile_paths=(), path=""):
    """Yield a message for each part of the JSON value `recorded` that `current` lost or changed.

    `current` may have additional keys. At a path such as `/lanes/0/left` that matches a glob
    pattern in `volatile_paths`, only the JSON type is compared, and null matches every type.
    """
    is_volatile = any(fnmatchcase(path, pattern) for pattern in volatile_paths)
    types = {type(recorded), type(current)}
    if is_volatile and (NoneType in types or types == {int, float}):
        return
    if len(types) > 1:
        yield f"{path}: type changed from {recorded!r} to {current!r}"
    elif is_volatile:
        return
    elif isinstance(recorded, dict):
        for key, value in recorded.items():
            if key in current:
                yield from find_differences(value, current[key], volatile_paths, f"{path}/{key}")
            else:
                yield f"{path}/{key}: missing"
    elif isinstance(recorded, list) and len(recorded) == len(current):
        for index, pair in enumerate(zip(recorded, current, strict=True)):
            yield from find_differences(*pair, volatile_paths, f"{path}/{index}")
    elif recorded != (approx(current, rel=1e-9) if isinstance(current, float) else current):
        yield f"{path}: value changed from {recorded!r} to {current!r}"


def drop_added_fields(stored, current):
    """Return `current` without the keys and the trailing array elements that `stored` lacks."""
    if isinstance(stored, dict) and isinstance(current, dict):
        keys = [key for key in stored if key in current]
        return {key: drop_added_fields(stored[key], current[key]) for key in keys}
    if isinstance(stored, list) and isinstance(current, list):
        return [drop_added_fields(*pair) for pair in zip(stored, current, strict=False)]
    return current
