"""Which slot holds each pass's lookup table, and which passes must load it."""

from collections import defaultdict, deque
from collections.abc import Sequence

from convloom.planner.tiled.schedule.records import Pass


def assign_slots(passes: Sequence[Pass], slots: int) -> None:
    """A new table replaces the one that is needed latest."""
    tables = [(each, each.work.operation.lookup) for each in passes if each.work]
    users = [(each, table) for each, table in tables if table is not None]
    uses: dict[int, deque[int]] = defaultdict(deque)  # equal tables are one object
    for index, (_, table) in enumerate(users):
        uses[id(table)].append(index)
    held = [0] * slots
    for pass_, table in users:
        if id(table) not in held:
            waits = [uses[other][0] if uses[other] else len(users) for other in held]
            held[waits.index(max(waits))], pass_.lookup_entries = id(table), len(table)
        pass_.lookup_slot = held.index(id(table))
        uses[id(table)].popleft()
