import pytest
import yaml

from rayform import checking, stackfile
from rayform.findings import InvalidStack


class Files:
    """A project with the stack `s`, whose files a test writes."""

    def __init__(self, folder):
        self.folder = folder
        self.write("Pulumi.yaml", "name: platform\nstackConfigDir: stacks\n")

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def config(self, name, **values):
        """Writes each key on a line of its own, from line 2 on."""
        self.write(name, "config:\n" + "".join(f"  rayform:{key}: {text}\n" for key, text in values.items()))

    def stack(self, **values):
        self.config("stacks/Pulumi.s.yaml", **values)

    def findings(self):
        try:
            return checking.review(stackfile.load("s"))[1]
        except InvalidStack as error:
            return list(error.findings)

    def holds(self, key, text):
        return stackfile.load("s").values[key] == yaml.safe_load(text)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Files(tmp_path)
