"""Topic filters."""

from itertools import zip_longest

from rbmwatch.config.decoding import split_share


def unshared(wanted: str) -> str:
    return split_share(wanted)[1]


def overlap(one: str, other: str) -> bool:
    """Whether some topic matches both filters."""
    one = unshared(one)
    other = unshared(other)
    if one.startswith("$") != other.startswith("$"):  # no wildcard matches a leading $
        return False
    for a, b in zip_longest(one.split("/"), other.split("/")):
        if "#" in (a, b):
            return True
        if a is None or b is None or (a != b and "+" not in (a, b)):
            return False
    return True
