"""Stores a Helm chart in the layout in which an OCI registry serves it."""

import hashlib
import io
import json
import tarfile

import yaml

from tests.testbed.node import write

MANIFEST = "application/vnd.oci.image.manifest.v1+json"


def push(chart, repository):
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
    write(repository / "tags/list", {"name": chart.name, "tags": [about["version"]]})
