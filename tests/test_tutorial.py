"""Follows docs/tutorial.md, with the files, edits, commands and outputs that the page itself shows.

A code block of the page is one of these:

- `sh`: commands. They must succeed, unless a comment says `# exits with 1`.
- `text`: a part of the output of the commands before it, in which `...` stands for anything.
- `diff`: an edit to the file that its first line names.
- any other language: the content of the file that its first line names.

A block after `<!-- not run -->` needs something of the reader's own, such as a URL or a real cluster.
"""

import os
import re
import sys

import pytest

from tests.aws_rig import empty_api
from tests.harness import BIN, ROOT, run
from tests.targets.aws import stand_in

PAGE = (ROOT / "docs/tutorial.md").read_text()
ON_LAPTOP, _, ON_AWS = PAGE.partition("\n## 3. ")
NEEDS_THE_ENGINE = re.compile("^(pulumi|rayform (connect|verify)) ", re.MULTILINE)


def steps(text):
    """The language and the content of each block to follow, and the output that the page shows for it."""
    block = r"(<!-- not run -->\n)?```(\w+)\n((?:(?!```).)*)```(?:\n\n```text\n(.*?)```)?"
    return [found[1:] for found in re.findall(block, text, re.DOTALL) if not found[0]]


def assert_shown(shown, output):
    """Each line that the page shows is in the output, in the same order. Columns may be of any width."""
    rest = " ".join(output.split())
    for line in shown.splitlines():
        for part in (" ".join(part.split()) for part in line.split("...")):
            assert part in rest, f"The page shows {line!r}, but the output is:\n{output}"
            rest = rest[rest.index(part) + len(part) :]


class Reader:
    """Someone who has installed rayform into an empty folder."""

    def __init__(self, tmp_path, programs=()):
        self.folder = tmp_path / "ray-stacks"
        self.folder.mkdir()
        (self.folder / ".venv").symlink_to(sys.prefix)
        (tmp_path / "gitconfig").write_text("[user]\nname = test\nemail = test@example.com\n")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("PULUMI_")} | {
            "GIT_CONFIG_GLOBAL": str(tmp_path / "gitconfig"),
            "PULUMI_CONFIG_PASSPHRASE": "",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
            "PULUMI_HOME": str(tmp_path / "home"),
            "PULUMI_SKIP_CONFIRMATIONS": "true",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
        }
        self.put_on_path(BIN, *programs)

    def put_on_path(self, *folders):
        self.env["PATH"] = os.pathsep.join([*map(str, folders), self.env["PATH"]])

    def shell(self, commands):
        return run(["bash", "-e", "-o", "pipefail", "-c", commands], self.folder, self.env)

    def follow(self, language, content, shown):
        assert language != "text", f"This output follows no command:\n{content}"
        if language == "sh":
            done = self.shell(content)
            assert done.status == (1 if "# exits with 1" in content else 0), content + done.output[-6000:]
            assert_shown(shown, done.output)
            return
        first, *lines = content.splitlines()
        file = self.folder / first.removeprefix("# ")
        if language == "diff":
            old, new = ("\n".join(line[1:] for line in lines if line[0] == sign) for sign in "-+")
            assert file.read_text().count(old) == 1, file.read_text()
            content = file.read_text().replace(old, new)
        file.parent.mkdir(exist_ok=True)
        file.write_text(content)


def test_the_steps_that_need_only_the_cli(tmp_path):
    reader = Reader(tmp_path)
    offline = [step for step in steps(PAGE) if not NEEDS_THE_ENGINE.search(step[1])]
    assert {language for language, _, _ in offline} == {"sh", "python", "yaml", "diff"}
    for step in offline:
        reader.follow(*step)


@pytest.mark.slow
@pytest.mark.engine
def test_the_whole_tutorial(tmp_path, pulumi_programs):
    assert ON_AWS, "The AWS steps must run with the stand-ins on the PATH."
    reader = Reader(tmp_path, pulumi_programs("oldest"))
    try:
        for step in steps(ON_LAPTOP):
            reader.follow(*step)
    finally:
        reader.shell("pulumi destroy --stack dev --skip-preview")

    (plugins := tmp_path / "plugins").mkdir()
    reader.put_on_path(stand_in.install(plugins, "aws", "kubernetes", "pulumi-python"))
    reader.env |= empty_api.env() | {"PULUMI_CONFIG_PASSPHRASE": "the one that the reader types"}
    for step in steps(ON_AWS):
        reader.follow(*step)
