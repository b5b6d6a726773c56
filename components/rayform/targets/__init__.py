"""Where clusters run. Each target has a `target.py` with the functions of `Target`, and only `of` picks one.

The packages here import nothing at first, because Pulumi's host for dynamic providers loads them too. A
`target.py` loads neither Pulumi nor a provider's SDK, which take seconds, until `declare` is called.
"""

import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from rayform.targets.common.protocol import Target
    from rayform.verify.access import Access


def of(kind: str) -> "Target":
    return cast("Target", importlib.import_module(f"{__name__}.{kind}.target"))


def access(stored: Mapping[str, Any]) -> "Access":
    """Opens the access that a cluster's `access` output describes."""
    from rayform.verify.access import JoinedAccess

    own = of(stored["kind"]).access(stored)
    return JoinedAccess(own, access(stored["host"])) if "host" in stored else own
