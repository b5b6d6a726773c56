"""What an archive of the user's code leaves out."""

import io
import subprocess
import sys
import zipfile

import pytest

from rayform.findings import RayformError
from rayform.folders import zip_folder


def packed(root, files, folder="code"):
    (root / ".git").mkdir()
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return zipfile.ZipFile(io.BytesIO(zip_folder(root / folder))).namelist()[1:]


@pytest.mark.parametrize(
    ("ignores", "kept"),
    [
        ({"code/.gitignore": "\ufeffout/\r\n*.log\r\n"}, ["a.py"]),
        ({".gitignore": "*.log\n", "code/out/.gitignore": "!b.log\n"}, ["a.py", "out/b.log"]),
        ({"code/.gitignore": "*.log\n", "code/.rayignore": "!/a.log\n"}, ["a.log", "a.py"]),
        ({".gitignore": "code/\n"}, ["a.log", "a.py", "out/b.log"]),
    ],
)
def test_the_nearest_pattern_decides_and_an_ignored_working_folder_is_still_packed(tmp_path, ignores, kept):
    assert (
        packed(tmp_path, dict.fromkeys(("code/a.py", "code/a.log", "code/out/b.log"), "") | ignores) == kept
    )


def test_stack_files_are_no_part_of_the_code(tmp_path):
    stack = "config:\n  rayform:clusters:\n    main: {}\n"
    files = {
        "code/stacks/Pulumi.dev.yaml": stack,
        "code/shared/base.yml": stack,
        "code/model.yaml": "config: {}",
    }

    assert packed(tmp_path, files) == ["model.yaml"]


def test_a_file_name_that_is_not_utf_8_is_named(tmp_path):
    with pytest.raises(RayformError, match=r"caf\\udce9\.txt' is not UTF-8"):
        packed(tmp_path, {"code/caf\udce9.txt": ""})


def test_a_pattern_with_accents_holds_in_a_locale_that_is_not_utf_8(tmp_path):
    packed(tmp_path, {"code/.rayignore": "é.txt", "code/é.txt": "", "code/ü.txt": ""})
    script = (
        "import pathlib, sys, rayform.folders as f; sys.stdout.buffer.write(f.zip_folder(pathlib.Path()))"
    )
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    archive = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path / "code", env=env)
    assert zipfile.ZipFile(io.BytesIO(archive)).namelist()[1:] == ["ü.txt"]
