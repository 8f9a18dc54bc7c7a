"""Addresses for things that each live through a range of steps."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple, TypeVar

Key = TypeVar("Key", bound=Hashable)


class Lifetime(NamedTuple):
    first: int
    last: int
    size: int


def allocate(lifetimes: Mapping[Key, Lifetime]) -> tuple[dict[Key, int], int]:
    """Largest first, each at the lowest address that is free for its whole life. Also returns the end."""
    addresses: dict[Key, int] = {}
    placed: list[tuple[int, Lifetime]] = []
    for key in sorted(lifetimes, key=lambda key: -lifetimes[key].size):
        life, address = lifetimes[key], 0
        for start, other in sorted(placed):
            if other.first <= life.last and life.first <= other.last and start < address + life.size:
                address = max(address, start + other.size)
        addresses[key] = address
        placed.append((address, life))
    return addresses, max((start + life.size for start, life in placed), default=0)
