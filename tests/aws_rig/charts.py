"""Stand-in Helm charts at their upstream URLs, behind an HTTPS proxy on loopback that forwards nothing.

A chart obeys the upstream values that decide where its pods run, and has upstream's defaults for them.
It ignores all other values.
"""

import contextlib
import hashlib
import http.server
import json
import re
import ssl
import tarfile
import threading
from functools import partial
from pathlib import Path

from cryptography import x509

from tests.aws_rig import karpenter, registry
from tests.aws_rig.workloads import DAEMON_SETS, EVERY_TAINT, Workload
from tests.testbed.chart import make_chart
from tests.testbed.node import self_signed, write
from tools import toolchain
from tools.images import OPERATOR_IMAGE

# By chart: its repository, and the versions that upstream has published there.
PUBLISHED = {
    "aws-efa-k8s-device-plugin": ("aws.github.io/eks-charts", "v0.5.30"),
    "aws-efs-csi-driver": ("kubernetes-sigs.github.io/aws-efs-csi-driver", "4.4.1"),
    "aws-fsx-csi-driver": ("kubernetes-sigs.github.io/aws-fsx-csi-driver", "1.17.0"),
    "aws-load-balancer-controller": ("aws.github.io/eks-charts", "3.5.0"),
    "cluster-autoscaler": ("kubernetes.github.io/autoscaler", "9.59.0"),
    "kuberay-operator": ("ray-project.github.io/kuberay-helm", "1.7.0"),
    "nvidia-device-plugin": ("nvidia.github.io/k8s-device-plugin", "0.20.0"),
}
_CRITICAL = {"key": "CriticalAddonsOnly", "operator": "Exists"}


def _value(expression):
    """A string that `_write_chart` turns into the JSON of a template's expression."""
    return f"<<{expression}>>"


def _affinity(terms):
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


def _term(key, values):
    return {"matchExpressions": [{"key": key, "operator": "In", "values": values}]}


def _placed_by(*keys):
    return {key: _value(f".Values.{key}") for key in keys}


def _csi_chart(chart, driver):
    spec = {"attachRequired": False, "fsGroupPolicy": _value(".Values.csidriver.fsGroupPolicy")}
    registration = {"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": driver}}
    daemons = DAEMON_SETS[chart].manifest(
        tolerations=EVERY_TAINT, nodeSelector=_value(".Values.node.nodeSelector")
    )
    values = {"csidriver": {"fsGroupPolicy": "ReadWriteOnceWithFSType"}, "node": {"nodeSelector": {}}}
    return values, [{**registration, "spec": spec}, daemons]


def _contents():
    """By chart: its default values and its objects."""
    anywhere = {"nodeSelector": {}, "tolerations": []}
    has_gpus = ("feature.node.kubernetes.io/pci-10de.present", "nvidia.com/gpu.present")
    gpu_values = {
        "nodeSelector": {},
        "affinity": _affinity([_term(label, ["true"]) for label in has_gpus]),
        "tolerations": [_CRITICAL, {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}],
    }
    # Upstream lists many more types, and takes more than one key.
    efa_labels = {"keys": ["node.kubernetes.io/instance-type"], "values": ["p4d.24xlarge", "p5.48xlarge"]}
    efa_term = _term(
        _value("first .Values.supportedInstanceLabels.keys"), _value(".Values.supportedInstanceLabels.values")
    )
    efa_plugin = DAEMON_SETS["aws-efa-k8s-device-plugin"].manifest(
        affinity=_affinity([efa_term]), **_placed_by(*anywhere)
    )
    return {
        "nvidia-device-plugin": (
            gpu_values,
            [DAEMON_SETS["nvidia-device-plugin"].manifest(**_placed_by(*gpu_values))],
        ),
        "aws-efa-k8s-device-plugin": (anywhere | {"supportedInstanceLabels": efa_labels}, [efa_plugin]),
        "aws-efs-csi-driver": _csi_chart("aws-efs-csi-driver", "efs.csi.aws.com"),
        "aws-fsx-csi-driver": _csi_chart("aws-fsx-csi-driver", "fsx.csi.aws.com"),
        **{
            chart: (anywhere, [Workload(chart).manifest(1, **_placed_by(*anywhere))])
            for chart in ("cluster-autoscaler", "aws-load-balancer-controller")
        },
    }


def _write_chart(folder, values, objects):
    text = "\n---\n".join(json.dumps(item, indent=1) for item in objects)
    write(folder / "templates/objects.yaml", re.sub('"<<(.*?)>>"', r"{{ toJson (\1) }}", text))
    write(folder / "values.yaml", values)


def _write_repositories(sources, site):
    for chart, (values, objects) in _contents().items():
        _write_chart(sources / chart, values, objects)
    repository, _, tag = OPERATOR_IMAGE.partition(":")
    operator = make_chart(sources / "kuberay-operator")
    write(operator / "values.yaml", {"image": {"repository": repository, "tag": tag}})
    indexes = {}
    for chart, (repository, version) in PUBLISHED.items():
        entry = {"apiVersion": "v2", "name": chart, "version": version}
        write(sources / chart / "Chart.yaml", entry)
        index = indexes.setdefault(repository, {"apiVersion": "v1", "entries": {}})
        index["entries"][chart] = [{**entry, "urls": [f"{chart}-{version}.tgz"]}]
        write(site / repository / "index.yaml", index)
        with tarfile.open(site / repository / f"{chart}-{version}.tgz", "w:gz", compresslevel=1) as archive:
            archive.add(sources / chart, chart)


class _Proxy(http.server.SimpleHTTPRequestHandler):
    """Answers a tunnel itself, from the folder that has the host's name."""

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        self.directory += "/" + self.path.partition(":")[0]
        self.request = self.server.tls.wrap_socket(self.connection, server_side=True)
        self.setup()
        self.handle_one_request()

    def guess_type(self, path):
        return registry.MANIFEST if "/manifests/" in path else super().guess_type(path)

    def end_headers(self):
        if "/manifests/" in self.path:
            content = Path(self.translate_path(self.path)).read_bytes()
            self.send_header("Docker-Content-Digest", f"sha256:{hashlib.sha256(content).hexdigest()}")
        super().end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(folder, upstream):
    """Yields the environment under which Helm finds the charts."""
    _write_repositories(folder / "sources", folder / "site")
    if "karpenter" in upstream:
        karpenter.publish_charts(folder / "upstream", folder / "site")
    if "kueue" in upstream:
        registry.push(toolchain.kueue_chart(), folder / "site/registry.k8s.io/v2/kueue/charts/kueue")
    self_signed(folder, [x509.DNSName(host.name) for host in (folder / "site").iterdir()])
    handler = partial(_Proxy, directory=str(folder / "site"))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.tls.load_cert_chain(folder / "tls.crt", folder / "tls.key")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        proxy = f"http://127.0.0.1:{server.server_port}"
        try:
            yield {"HTTPS_PROXY": proxy, "NO_PROXY": "127.0.0.1", "SSL_CERT_FILE": folder / "tls.crt"}
        finally:
            server.shutdown()
