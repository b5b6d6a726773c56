import re

import pytest

from rayform import stackfile
from tests.harness import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
STACK_FILES = [
    pytest.param(block, id=page.name)
    for page in PAGES
    for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)
]


@pytest.mark.parametrize("text", STACK_FILES)
def test_a_stack_file_in_the_manual_is_clean(text, tmp_path):
    (tmp_path / "stack.yaml").write_text(text)
    findings = stackfile.review(stackfile.load(str(tmp_path / "stack.yaml")))[1]
    assert [finding for finding in findings if finding.rule != "open-endpoint"] == []
