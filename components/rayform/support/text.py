"""Values as text: YAML that Kubernetes reads back as it was meant, and short hashes."""

import hashlib
import json
import re
import shlex
from functools import cache
from importlib import resources

import yaml


class PlainDumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


# PyYAML leaves these bare, and Kubernetes would then read them as booleans or numbers.
PlainDumper.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile("[yYnN]$"), list("yYnN"))
PlainDumper.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?([\d_.]+([eE][-+]?\d+)?|0[oOxXbB][\da-fA-F_]+)$"),
    list("-+.0123456789"),
)
PlainDumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" * ("\n" in text))
)


def to_yaml(*documents: object) -> str:
    return yaml.dump_all(documents, Dumper=PlainDumper, sort_keys=False, allow_unicode=True)


def digest(value: object) -> str:
    content = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True, default=str).encode()
    return hashlib.sha256(content).hexdigest()[:12]


def shell_word(text: str) -> str | None:
    """Returns the word that the shell makes of a value that KubeRay pastes into a command, if it is fixed."""
    try:
        words = shlex.split(text)
    except ValueError:
        return None
    return words[0] if len(words) == 1 and not re.search("[$`]", text) else None


@cache
def script(name: str) -> str:
    """The source of one of `rayform.scripts`."""
    return resources.files("rayform.scripts").joinpath(name).read_text()


def source_of_probe() -> str:
    return resources.files("rayform.verify.payload").joinpath("probe.py").read_text()


def start_arguments(options: dict[str, str]) -> list[str]:
    """Turns options into arguments as KubeRay does: true gives a bare flag, and false gives nothing."""
    valued = ("include-dashboard", "include-log-monitor", "log-color")
    arguments = []
    for option, value in options.items():
        if value.lower() not in ("true", "false") or option in valued:
            arguments.append(f"--{option}={value}")
        elif value.lower() == "true":
            arguments.append(f"--{option}")
    return arguments
