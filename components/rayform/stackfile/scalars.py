"""What the Pulumi CLI makes of a YAML scalar, which it reads with Go's yaml.v3.

Unlike PyYAML, that keeps `no`, `on` and `1:30` as text. Pulumi hands on the value and not its spelling, and
writes the value back whenever it saves a stack's file, as `stack init` and `config set` do.
"""

import math
import re
from typing import Any

from rayform.spec.values import Respelt, RespeltBoolean

_NULLS = ("", "~", "null", "Null", "NULL")
_INTEGER = re.compile(r"[-+]?(0x[\da-f]{1,99}|0o[0-7]{1,99}|0b[01]{1,99}|\d{1,99})", re.ASCII | re.IGNORECASE)
_FLOAT = re.compile(r"[-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d+)?", re.ASCII)
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_CLOCK = r"\d\d?:\d\d?:\d\d?([.,]\d+)?"
_TIME = re.compile(rf"\d{{4}}-\d\d?-\d\d?([Tt]{_CLOCK}(Z|[-+]\d\d:\d\d)| +{_CLOCK})?", re.ASCII)
_GO_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)? [-+]\d{4} ([A-Z]+|[-+]\d+)", re.ASCII)


def unquoted(text: str) -> Any:
    """Returns the value of a scalar that has neither quotes nor a tag. A date stays text."""
    if text in _NULLS:
        return None
    if text in ("true", "false"):
        return text == "true"
    if text in ("True", "TRUE", "False", "FALSE"):
        return RespeltBoolean(text)
    digits = text.replace("_", "") if text[0] != "_" else text
    number: float
    if (whole := _integer(digits)) is not None:
        if whole >= 2**63:  # Older CLIs crash on these.
            return Respelt(text, whole)
        number = whole
    elif _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        if number.is_integer():  # Pulumi hands 1.0 on as 1, and rounds what is too long for an integer.
            return Respelt(text, int(number))
    else:
        return text
    return number if str(number) == text else Respelt(text, number)


def _integer(digits: str) -> int | None:
    """Returns None unless the digits are a whole number that fits into 64 bits."""
    if not _INTEGER.fullmatch(digits):
        return None
    is_octal = re.fullmatch(r"[-+]?0[0-7]+", digits)
    number = int(digits, 8 if is_octal else 10 if digits.lstrip("+-").isdigit() else 0)
    return number if -(2**63) <= number < 2**64 else None


def is_handed_on_as(written: Any, value: Any) -> bool:
    """Whether `value` is what the engine makes of the scalar that the file has."""
    match written:
        case None:
            return value in (None, "")
        case RespeltBoolean():
            return value is written.value
        case Respelt():
            return value == written.text or is_handed_on_as(written.number, value)
        case str():
            return bool(_TIME.fullmatch(written) and _GO_TIME.fullmatch(str(value)))
        case int() | float():
            return type(value) in (int, float) and float(value) == float(written)
    return False


def key_trouble(text: str) -> str | None:
    """Says why Pulumi would not hand on this unquoted key as it is written."""
    value = unquoted(text)
    is_long = isinstance(value, float) and abs(value) >= 1e6  # Go writes these with an exponent.
    is_respelt = value is None or isinstance(value, Respelt | RespeltBoolean) or is_long
    if is_respelt or _TIME.fullmatch(text) or _NOT_FINITE.fullmatch(text):
        return f"Pulumi does not read the key `{text}` as text, and would spell it differently."
    return None


def value_trouble(text: str, style: str | None) -> str | None:
    """Says why a value cannot be deployed as its author meant it. `style` is its kind of quotes."""
    if not style and _NOT_FINITE.fullmatch(text):
        return f"Pulumi reads {text} as a number that it cannot hand on."
    if style != '"' and _GO_TIME.fullmatch(text):
        return f"Pulumi has rewritten an unquoted date as {text}, when it saved this file."
    return None
