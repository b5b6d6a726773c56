"""A group's `rayStartParams`, `resources` and `labels`, in the spec's words."""

import json
import math
import re

from pydantic import TypeAdapter, ValidationError

from rayform import spec
from rayform.importer.block import Block, fits
from rayform.nested import Json
from rayform.plan import ports
from rayform.plan.kubernetes.objects import amount
from rayform.plan.merge import merge
from rayform.spec.values import quantity
from rayform.text import shell_word

_AMOUNTS = TypeAdapter(dict[str, int | float])
_WORDS = {
    "object-store-memory": ("objectStore", "size"),
    "plasma-directory": ("objectStore", "plasmaDirectory"),
    "object-spilling-directory": ("objectStore", "spillDirectory"),
    "temp-dir": ("tempDirectory",),
    **{option: ("ports", key) for key, option in ports.OPTIONS.items()},
}
_BUILT_IN = {"cpu": "num-cpus", "gpu": "num-gpus", "memory": "memory"}
_OF_OPERATOR = {"block": "true", "head": "true", "dashboard-host": "0.0.0.0"}


def add_start_params(group: Block, words: Json, model: type[spec.Group]) -> None:
    """`words` has the group's sizes already."""
    given = group.child("rayStartParams")
    given.drop_defaults(**_OF_OPERATOR)
    group.move("labels", words, "labels", model)
    params = words.pop("rayStartParams", {}) | _resources_field(group)
    for option in list(given.data):
        value = shell_word(given.text(option))
        if value is not None and option != "address" and fits(model, {"rayStartParams": {option: value}}):
            params[option] = value
            given.take(option)
    if model is spec.Head and params.get("num-cpus") != "0":
        words["runTasks"] = True
    works = model is not spec.Head or words.get("runTasks") or words.get("gpus")
    derived = {
        "num-cpus": math.ceil(amount(words.get("cpu")) or 1) if works else 0,
        "num-gpus": words.get("gpus", 0),
        "memory": amount(words.get("memory")),
    }
    for option, value in params.items():
        if str(derived.get(option)) == value:
            continue
        word = _word(option, value)
        if option == "labels" and word:
            given.note("Moved to the group's `labels`.", option)
        words |= merge(words, word if word and fits(model, word) else {"rayStartParams": {option: value}})


def _word(option: str, value: str) -> Json | None:
    if option == "resources":
        try:
            return {"resources": _AMOUNTS.validate_json(value)}
        except ValidationError:
            return None
    if option == "labels":
        return {"labels": dict(re.findall("([^=,]+)=([^,]*)", value))} if "=" in value else None
    if (option, value.lower()) == ("include-dashboard", "false"):
        return {"dashboard": False}
    if option not in _WORDS:
        return None
    number = int(value) if re.fullmatch("[1-9][0-9]{0,17}", value) else None
    word: object = quantity(number) if number and option == "object-store-memory" else number or value
    *outer, last = _WORDS[option]
    return {outer[0]: {last: word}} if outer else {last: word}


def _resources_field(group: Block) -> dict[str, str]:
    """KubeRay refuses the field beside the options that rayform sets, so it becomes those."""
    params, custom = {}, {}
    for name, value in group.child("resources").data.items():
        if (number := amount(value)) is None:
            raise group.refuse("resources", f"The amount of {name} is not a number.", "Write it like 4.")
        if option := _BUILT_IN.get(name.lower()):
            params[option] = str(math.ceil(number))
        else:
            custom[name] = float(number) if number % 1 else int(number)
    group.drop("resources", "Moved to the group's `resources` and start options.")
    return params | ({"resources": json.dumps(custom)} if custom else {})
