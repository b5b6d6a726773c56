"""Upstream's Karpenter for AWS: its program as an image, and its two charts in an OCI registry's layout."""

import hashlib
import io
import json
import re
import shutil
import tarfile

import yaml

from tests.testbed.node import ADDRESS, write
from tools import images, toolchain

ENDPOINT = (ADDRESS, 4566)
_ENV = {
    "AWS_ENDPOINT_URL": "http://{}:{}".format(*ENDPOINT),
    "AWS_ACCESS_KEY_ID": "stand-in",
    "AWS_SECRET_ACCESS_KEY": "stand-in",
    "AWS_EC2_METADATA_DISABLED": "true",
}
MANIFEST = "application/vnd.oci.image.manifest.v1+json"


def _values(charts):
    return yaml.safe_load((charts / "karpenter/values.yaml").read_text())


def image():
    program = toolchain.karpenter_for_aws()
    name = "{repository}:{tag}".format(**_values(toolchain.karpenter_charts())["controller"]["image"])

    def build(folder):
        (folder / "root").mkdir(parents=True)
        shutil.copy(program, folder / "root/controller")
        env = [f"{key}={value}" for key, value in _ENV.items()]
        images.archive(folder, {name: {"User": "65532", "Entrypoint": ["/controller"], "Env": env}})

    return toolchain.cached(f"{program.parent.name}-image-{toolchain.digest(str(_ENV))}", build) / "image.tar"


def publish_charts(sources, site):
    """Stamps the charts with the module's version, as upstream's hack/release/common.sh does.

    The image is named by its tag alone, since it is built here.
    """
    module = (toolchain.ROOT / "tools/go/karpenter-aws/go.mod").read_text()
    version = re.search(rf"{toolchain.KARPENTER_AWS_MODULE} v(\S+)", module)[1]
    shutil.copytree(toolchain.karpenter_charts(), sources, dirs_exist_ok=True)
    values = _values(sources)
    values["controller"]["image"]["digest"] = ""
    write(sources / "karpenter/values.yaml", values)
    for chart in ("karpenter", "karpenter-crd"):
        about = yaml.safe_load((sources / chart / "Chart.yaml").read_text())
        write(sources / chart / "Chart.yaml", about | {"version": version, "appVersion": version})
        _push(sources / chart, site / "public.ecr.aws/v2/karpenter" / chart)


def _push(chart, repository):
    def store(folder, kind, content):
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        (repository / folder).mkdir(parents=True, exist_ok=True)
        (repository / folder / digest).write_bytes(content)
        return {"mediaType": kind, "digest": digest, "size": len(content)}

    about, packed = yaml.safe_load((chart / "Chart.yaml").read_text()), io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        archive.add(chart, chart.name)
    config = store("blobs", "application/vnd.cncf.helm.config.v1+json", json.dumps(about).encode())
    layer = store("blobs", "application/vnd.cncf.helm.chart.content.v1.tar+gzip", packed.getvalue())
    manifest = json.dumps({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]})
    store("manifests", MANIFEST, manifest.encode())
    write(repository / "manifests" / about["version"], manifest)
    write(repository / "tags/list", {"name": f"karpenter/{chart.name}", "tags": [about["version"]]})
