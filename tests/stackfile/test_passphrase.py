"""Only a stack on `local` may have an empty passphrase. Pulumi 3.125 wrote these salts."""

import pytest

from rayform.findings import RayformError
from rayform.stackfile.passphrase import require_passphrase

EMPTY = "encryptionsalt: v1:QvK0sZGjIZA=:v1:wfty4/NCRtBiIiu8:9iy+/2WS9F9QHDb7uUpAicfSREjfbg==\n"
REAL = "encryptionsalt: v1:26gmMv+Y1ck=:v1:spDsOccfl56mWHxT:ZLuDR/TxdOM8jNBgrlZRS+e/vIu57g==\n"


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PULUMI_CONFIG_PASSPHRASE", raising=False)
    (tmp_path / "Pulumi.yaml").write_text("name: test\nruntime: python\n")
    return tmp_path / "Pulumi.gpu.yaml"


@pytest.mark.parametrize("kind", ["aws", "kubernetes", "slurm"])
def test_an_empty_passphrase_is_refused_wherever_it_came_from(file, kind):
    file.write_text(EMPTY)

    with pytest.raises(RayformError, match="pulumi stack change-secrets-provider passphrase --stack gpu"):
        require_passphrase("gpu", kind)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("local", EMPTY),
        ("aws", REAL),
        ("aws", f"secretsprovider: awskms://alias/ray\nencryptedkey: a2V5\n{EMPTY}"),
        ("aws", "config: {}\n"),
    ],
    ids=["local", "a typed passphrase", "KMS", "Pulumi Cloud"],
)
def test_other_stacks_pass_although_the_variable_is_empty(file, monkeypatch, kind, text):
    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "")
    file.write_text(text)

    assert require_passphrase("gpu", kind) is None
