"""Upstream's Karpenter for AWS: its program as an image, and its two charts in an OCI registry's layout."""

import shutil

import yaml

from tests.aws_rig import registry
from tests.testbed.node import ADDRESS, write
from tools import images, toolchain

ENDPOINT = (ADDRESS, 4566)
_ENV = {
    "AWS_ENDPOINT_URL": "http://{}:{}".format(*ENDPOINT),
    "AWS_ACCESS_KEY_ID": "stand-in",
    "AWS_SECRET_ACCESS_KEY": "stand-in",
    "AWS_EC2_METADATA_DISABLED": "true",
}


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
    version = toolchain.go_version("karpenter-aws", toolchain.KARPENTER_AWS_MODULE)
    shutil.copytree(toolchain.karpenter_charts(), sources, dirs_exist_ok=True)
    values = _values(sources)
    values["controller"]["image"]["digest"] = ""
    write(sources / "karpenter/values.yaml", values)
    for chart in ("karpenter", "karpenter-crd"):
        about = yaml.safe_load((sources / chart / "Chart.yaml").read_text())
        write(sources / chart / "Chart.yaml", about | {"version": version, "appVersion": version})
        registry.push(sources / chart, site / "public.ecr.aws/v2/karpenter" / chart)
