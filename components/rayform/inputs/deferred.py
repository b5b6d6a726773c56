"""Lets a component's block hold other resources' Outputs, which may be unknown at preview.

The block is planned twice, with different placeholders for the Outputs. Where the two plans agree, the value
is plain and shows in the preview. Where they differ, it is an Output of a third plan, which is made once the
real values are known.
"""

from collections.abc import Callable, Collection
from typing import Any, Generic, TypeVar, cast

import pulumi
from pulumi import Output
from pulumi.runtime.sync_await import _sync_await
from pydantic import SecretStr

from rayform.findings import Path, dotted
from rayform.text import digest

P = TypeVar("P")
T = TypeVar("T")

# The placeholders for keys whose values must have a certain form.
_FORMS = {
    "address": "{}:1",
    "hostPath": "/{}",
    "id": "subnet-{}",
    "image": "{0}:{0}",
    "path": "/{}",
    "reservation": "cr-{}",
    "vpc": "vpc-{}",
    "workingDir": "https://{}/code.zip",
}
_ONLY_TEXT = "Only text can be an Output: counts, sizes and names decide which resources there are."


def known(value: pulumi.Input[Any]) -> Any:
    """Waits for a value that decides which resources there are. It is None if a preview cannot know it.

    The resources that were declared before go on being deployed in the meantime. Pulumi has no public way to
    wait in a constructor, so pyproject.toml admits no SDK newer than the tested one.
    """
    return _sync_await(Output.from_input(value).future())


def _is_secret(path: Path) -> bool:
    """Whether the value may be a secret. An Output shows that only later, so each such key counts as one."""
    is_variable = path[-2:-1] == ("env",) and isinstance(path[-1], str)
    return is_variable or path[-1] == "password" or path[-3:-1] == ("probe", "headers")


def _refusing_secrets(path: Path, value: Output[Any]) -> Output[Any]:
    """Pulumi would encrypt a secret in its state, but the manifest would hold it for anyone to read."""

    def require_plain(is_secret: bool) -> Output[Any]:
        if is_secret:
            raise pulumi.RunError(
                f"{dotted(path)} is a secret, which would be deployed as plain text. "
                "Put it in the `env` of a cluster or a group. If it is not confidential, pass it through "
                "`Output.unsecret`."
            )
        return value

    is_secret: pulumi.Input[bool] = value.is_secret()
    return Output.from_input(is_secret).apply(require_plain)


def _filled(value: Any, fill: Callable[[Path, Output[Any]], Any], path: Path = ()) -> Any:
    if isinstance(value, Output):
        return fill(path, value)
    if isinstance(value, dict):
        return {key: _filled(item, fill, (*path, key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_filled(item, fill, (*path, number)) for number, item in enumerate(value)]
    return value


class DeferredPlan(Generic[P]):
    draft: P
    """The plan with placeholders. It is right in everything that does not depend on an Output."""

    def __init__(self, block: Any, plan: Callable[[Any], P], only: Collection[str] | None = None) -> None:
        """`plan` raises `pulumi.RunError` on a mistake. With `only`, just those keys may hold Outputs."""
        outputs: dict[Path, Output[Any]] = {}
        _filled(block, outputs.setdefault)
        self._real: Output[P] | None = None
        if not outputs:
            self.draft = self._other = plan(block)
            return
        if barred := [path for path in outputs if not path or (only is not None and path[-1] not in only)]:
            raise pulumi.RunError(f"{dotted(barred[0]) or 'A whole block'} cannot be an Output.")

        def planned(text_of: Callable[[Path], Any]) -> P:
            return plan(
                _filled(block, lambda p, _: SecretStr(str(text_of(p))) if _is_secret(p) else text_of(p))
            )

        def drafted(salt: int) -> P:
            return planned(lambda path: _FORMS.get(str(path[-1]), "{}").format(f"a{digest([salt, path])}"))

        try:
            self.draft, self._other = drafted(1), drafted(2)
        except pulumi.RunError as error:
            places = map(dotted, outputs)
            is_cause = any(f"{place}\n" in str(error) for place in places)
            raise pulumi.RunError(f"{error}\n\n{_ONLY_TEXT}" if is_cause else str(error)) from None

        def admitted(path: Path, value: Output[Any]) -> Output[Any]:
            if _is_secret(path):  # It goes into a Secret, and must not make the whole manifest one.
                return Output.unsecret(value)
            # The name of an image or a resource is a secret only because the credentials that made it were.
            return value if only or path[-1] == "image" else _refusing_secrets(path, value)

        values = Output.all(*(admitted(path, value) for path, value in outputs.items()))
        self._real = values.apply(lambda known: planned(dict(zip(outputs, known, strict=True)).__getitem__))

    def __call__(self, make: Callable[[P], T]) -> T:
        """Applies `make` to the plan. Each part of the result that depends on an Output is an Output."""
        if self._real is None:
            return make(self.draft)
        one, other = make(self.draft), make(self._other)
        return cast(T, _grafted(one, other, self._real.apply(lambda plan: _fitting(one, other, make(plan)))))

    def whole(self, make: Callable[[P], T]) -> Output[T]:
        """Applies `make` to the plan, and returns the whole result as one Output."""
        return (self._real or Output.from_input(self.draft)).apply(make)


def _keys(value: Any) -> list[Any] | None:
    if isinstance(value, list):
        return list(range(len(value)))
    return list(value) if isinstance(value, dict) else None


def _grafted(one: Any, other: Any, real: Output[Any]) -> Any:
    if one == other:
        return one
    if (keys := _keys(one)) is None or keys != _keys(other):
        return real
    parts = {key: _grafted(one[key], other[key], real[key]) for key in keys}
    return parts if isinstance(one, dict) else list(parts.values())


def _fitting(one: Any, other: Any, real: Any) -> Any:
    keys = _keys(one)
    is_split = keys is not None and keys == _keys(other)
    if (one == other and real != one) or (is_split and keys != _keys(real)):
        raise pulumi.RunError(
            "An Output's value changes more than its own field. "
            "For one of Ray's own images, give `rayVersion` and `restricted` too."
        )
    for key in keys if keys and is_split and one != other else ():
        _fitting(one[key], other[key], real[key])
    return real
