"""A stack's configuration inside a Pulumi program.

The values are the engine's, which has decrypted them and applied environments and `--config`. The files add
what the engine does not pass on: line numbers, which values are secret, and how numbers were spelt.
"""

import json
from typing import Any

import pulumi
from pulumi.runtime.config import get_config_env, is_config_secret
from pydantic import SecretStr

from rayform.spec.values import Respelt
from rayform.stackfile.project import NAMESPACE, NoSuchStack, StackFiles, StackSource, project_root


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
        values[name] = _annotate(value, written.get(name), is_config_secret(key), ())
    return files.source(values)


def _annotate(value: Any, written: Any, key_is_secret: bool, path: tuple[str, ...]) -> Any:
    if isinstance(written, SecretStr):
        return SecretStr(value if isinstance(value, str) else json.dumps(value))
    if isinstance(written, Respelt) and value in (written.number, written.text):
        return written
    if isinstance(value, dict):
        entries = written if isinstance(written, dict) else {}
        # The engine passes a null on as "", but in `podTemplate` and `overrides` a null must remove its key.
        nulls = {key: None for key, item in entries.items() if item is None and not value.get(key)}
        own = {k: _annotate(item, entries.get(k), key_is_secret, (*path, k)) for k, item in value.items()}
        return own | nulls
    if isinstance(value, list):
        items = dict(enumerate(written)) if isinstance(written, list) else {}
        return [_annotate(item, items.get(i), key_is_secret, path) for i, item in enumerate(value)]
    # The engine says only that the key holds a secret somewhere. Any value that the file does not show may be
    # that secret.
    in_secret_map = path[-2:-1] in (("env",), ("env_vars",), ("headers",))
    may_be_secret = in_secret_map or path[-1:] in (("kubeconfig",), ("password",))
    if key_is_secret and may_be_secret and isinstance(value, str) and value and value != written:
        return SecretStr(value)
    return value
