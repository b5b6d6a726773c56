"""What an update does to claims, file systems and buckets. It refuses whatever would lose their data."""

from collections.abc import Iterator
from functools import partial

from rayform.plan.changes.model import Change, Data, Footprint, Observation
from rayform.spec.values import show_bytes

_ANOTHER = "Undo that. For other settings, add one under a new name, and copy the data to it."


def data_changes(wanted: Footprint, seen: Observation) -> Iterator[Change]:
    planned = {(new.kind, new.name): new for new in wanted.data}
    for old in seen.data:
        new = planned.get((old.kind, old.name))
        if old.is_owned and not (new and new.is_owned):
            yield _leaving(old, is_used=bool(new), is_meant=old.name in wanted.removed)
        if new:
            yield from _edits(new, old, wanted, seen)


def _leaving(old: Data, is_used: bool, is_meant: bool) -> Change:
    """The stack no longer creates it. With `is_used`, the pods still mount or read it."""
    change = partial(Change, old.kind, old.name, path=old.path)
    if old.retain:
        text = f"It leaves the stack with its data, and stays as {old.described}."
        way_on = f"Put it back under that name. If it is to leave, list {old.name} under `rayform:removed`."
        return change("nothing", text, way_on=None if is_used or is_meant else way_on)
    text = f"It is deleted with all its data ({old.described})"
    text += "." if old.retain is False else ", unless it was deployed with `retain: true`."
    way_on = (
        "Put it back under that name. To keep the data outside the stack, first deploy it with "
        f"`retain: true`. To let it go, list {old.name} under `rayform:removed`."
    )
    return change("deletes data", text, way_on=None if is_meant else way_on)


def _edits(new: Data, old: Data, wanted: Footprint, seen: Observation) -> Iterator[Change]:
    change = partial(Change, new.kind, new.name)
    for key, value in new.fixed.items():
        if (before := old.fixed.get(key, value)) != value:
            text = f"Its {key} is {before or 'unset'}, and its data cannot move to {value or 'the default'}."
            yield change("deletes data", text, new.path, way_on=_ANOTHER)
    if new.size < old.size and new.is_owned:
        text = f"It has {show_bytes(old.size)}, and cannot shrink to {show_bytes(new.size)} with its data."
        yield change("deletes data", text, (*new.path, "size"), way_on=_ANOTHER)
    for key in sorted(old.keys - new.keys - set(wanted.removed)):
        text = f"The pods would lose the key {key}, and so every object that it encrypts."
        way_on = "List that key under `olderKmsKeys`, or under `rayform:removed` if no object needs it."
        yield change("deletes data", text, (*new.path, "kmsKey"), way_on=way_on)
    for key, value in new.interrupting.items():
        if old.interrupting.get(key, value) != value:
            users = tuple(
                each for each in seen.clusters if new.name in each.claims and each.owner != "service"
            )
            text = f"Its {key} changes, which takes its files away from the pods for a time."
            yield change("stops", text, (*new.path, key), users)
