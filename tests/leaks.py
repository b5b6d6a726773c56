"""A long secret and one of several lines, and a command that prints both and fails."""

import random
import shlex

_random = random.Random(13)


def word(length):
    return "".join(_random.choices("BCDFGHJKLMNPQRSTVWXZ", k=length))


SECRETS = {"LONG": word(320), "LINES": "\n".join(word(length) for length in (64, 64, 6, 30))}
PRINT = "import os; both = [os.environ['LONG'], os.environ['LINES']]; print('it is', *both, both)"
FAILING = f"python -c {shlex.quote(PRINT)}; exit 3"


def configure_with_secrets(project, path, **values):
    project.configure(**values)
    for name, value in SECRETS.items():
        project.pulumi("config", "set", "--secret", "--path", f"{path}.env.{name}", value).ok()


def assert_masked(project, *texts):
    assert all("[secret]" in text for text in texts), texts
    text = "\n".join([*texts, project.stored_text()])
    lines = [line for secret in SECRETS.values() for line in secret.splitlines()]
    assert [
        line[at : at + 6] for line in lines for at in range(len(line) - 5) if line[at : at + 6] in text
    ] == []
