"""Gives each claim a folder. It is a `local` volume, because the kubelet applies `fsGroup` to those."""

import json
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

NAME = "testbed/folders"
DEFAULT_CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "testbed", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    "provisioner": NAME,
    "volumeBindingMode": "WaitForFirstConsumer",
}


@dataclass
class Provisioner:
    name: str
    kubectl: list
    """The command, with its kubeconfig."""
    folder: Path
    seen_at: Path
    """Where the nodes see that folder."""
    topology: str
    """The label that a node shares with all other nodes that can mount its volumes."""

    def start(self):
        threading.Thread(target=self._watch, daemon=True).start()

    def run(self, *arguments, item=None):
        command = [*self.kubectl, *arguments]
        return subprocess.run(command, input=json.dumps(item), capture_output=True, text=True).stdout

    def _watch(self):
        command = [*self.kubectl, "get", "--raw=/api/v1/persistentvolumeclaims?watch=true"]
        while True:
            with subprocess.Popen(command, stdout=subprocess.PIPE) as watch:
                for event in map(json.loads, watch.stdout):
                    self._follow(event["type"], event["object"])
            time.sleep(1)

    def _follow(self, change, claim):
        notes = claim["metadata"].get("annotations", {})
        if notes.get("volume.kubernetes.io/storage-provisioner") != self.name:
            return
        name, node = f"pvc-{claim['metadata']['uid']}", notes.get("volume.kubernetes.io/selected-node")
        if change == "DELETED":
            self.run("delete", "pv", name, "--wait=false")
        elif node and not claim["spec"].get("volumeName"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
            self.run("create", "-f-", item=self._volume(name, claim, node))

    def _volume(self, name, claim, node):
        place = json.loads(self.run("get", "node", node, "-o", "json"))["metadata"]["labels"][self.topology]
        there = {"matchExpressions": [{"key": self.topology, "operator": "In", "values": [place]}]}
        spec = {
            "accessModes": claim["spec"]["accessModes"],
            "capacity": claim["spec"]["resources"]["requests"],
            "storageClassName": claim["spec"]["storageClassName"],
            "claimRef": {key: claim["metadata"][key] for key in ("namespace", "name", "uid")},
            "local": {"path": f"{self.seen_at}/{name}"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [there]}},
        }
        return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}
