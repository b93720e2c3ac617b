"""Grouping work by what it has in common."""

import json
from collections.abc import Callable, Iterable
from typing import Any


def grouped(indices: Iterable[int], key: Callable[[int], Any]) -> list[list[int]]:
    """Group the indices whose keys, which are JSON data, are equal."""
    groups: dict[str, list[int]] = {}
    for index in indices:
        groups.setdefault(json.dumps(key(index), sort_keys=True), []).append(index)
    return list(groups.values())
