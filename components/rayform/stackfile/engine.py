"""A stack's configuration inside a Pulumi program.

The values are the engine's, which has decrypted them and applied environments and `--config`. The files add
what the engine does not pass on: line numbers, which values are secret, and how scalars were spelt.
"""

import json
from typing import Any

import pulumi
from pulumi.runtime.config import get_config_env, is_config_secret
from pydantic import SecretStr

from rayform.stackfile.document import NAMESPACE
from rayform.stackfile.project import NoSuchStack, StackFiles, StackSource, project_root
from rayform.stackfile.scalars import is_handed_on_as

_UNWRITTEN = object()


def from_engine() -> StackSource:
    try:
        files = StackFiles.of(pulumi.get_stack(), shown_from=project_root())
    except NoSuchStack:
        files = StackFiles(project_root())

    values, written = {}, {key: placed.value for key, placed in files.written.items()}
    for key, text in get_config_env().items():
        namespace, _, name = key.partition(":")
        if namespace != NAMESPACE:
            continue
        try:
            value = json.loads(text)
        except ValueError:
            value = text
        values[name] = _annotate(value, written.get(name, _UNWRITTEN), is_config_secret(key), ())
    return files.source(values)


def _annotate(value: Any, written: Any, key_is_secret: bool, path: tuple[str, ...]) -> Any:
    if isinstance(written, SecretStr):
        return SecretStr(value if isinstance(value, str) else json.dumps(value))
    if is_handed_on_as(written, value):
        return written
    if isinstance(value, dict):
        entries = written if isinstance(written, dict) else {}
        # The engine may leave a null out, but in `podTemplate` and `overrides` a null must remove its key.
        nulls = {key: None for key, item in entries.items() if item is None and key not in value}
        return nulls | {
            key: _annotate(item, entries.get(key, _UNWRITTEN), key_is_secret, (*path, key))
            for key, item in value.items()
        }
    if isinstance(value, list):
        items = dict(enumerate(written)) if isinstance(written, list) else {}
        return [
            _annotate(item, items.get(i, _UNWRITTEN), key_is_secret, path) for i, item in enumerate(value)
        ]
    # The engine says only that the key holds a secret somewhere. Any value that the file does not show may be
    # that secret.
    in_secret_map = path[-2:-1] in (("env",), ("env_vars",), ("headers",))
    may_be_secret = in_secret_map or path[-1:] in (("kubeconfig",), ("password",))
    if key_is_secret and may_be_secret and isinstance(value, str) and value and value != written:
        return SecretStr(value)
    return value
