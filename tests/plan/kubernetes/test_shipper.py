"""The scripts of the log shipper and of its reader, run with the real rclone."""

import contextlib
import hashlib
import os
import subprocess

import boto3
import pytest
from moto.s3.models import FakeKey
from moto.server import ThreadedMotoServer

from rayform.plan.kubernetes import shipper
from rayform.targets.kubernetes import logs
from tests.harness import eventually, free_port
from tests.stacks import plan_of
from tools import toolchain

pytestmark = pytest.mark.aws

KEYS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "only-in-tests"}
FIRST, SECOND = "session_2026-01-01_00-00-00_1_1", "session_2026-01-01_00-05-00_1_1"


class Pod:
    """A pod's temporary folder, and its containers as processes of this machine."""

    def __init__(self, folder, programs, endpoint):
        self.folder, self.programs = folder, programs
        settings = {"bucket": "logs", "endpoint": endpoint, "region": "us-east-1", "every": "1s"}
        self.cluster = plan_of("workers: {a: {}}", "kind: kubernetes", logs=settings).clusters[0]
        keys = {name.lower(): value for name, value in KEYS.items()}
        self.s3 = boto3.client("s3", "us-east-1", endpoint_url=endpoint, **keys)
        self.s3.create_bucket(Bucket="logs")

    def write(self, session, files):
        (self.folder / session / "logs").mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (self.folder / session / "logs" / name).write_text(text)
        (self.folder / "session_latest").unlink(missing_ok=True)
        (self.folder / "session_latest").symlink_to(self.folder / session)

    @contextlib.contextmanager
    def running(self, container, changes, **more):
        def local(text):
            for old, new in {"$(NAMESPACE)": "ray", "$$": "$", **changes}.items():
                text = text.replace(old, new)
            return text

        env = {each["name"]: local(each.get("value", "")) for each in container["env"]} | more
        env |= KEYS | {"POD": "head", "PATH": f"{self.programs}:{os.defpath}", "HOME": str(self.folder)}
        command = list(map(local, container["command"]))
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.terminate()

    def shipping(self, **more):
        (container,) = shipper.sidecar(self.cluster, self.cluster.head)["initContainers"]
        return self.running(container, {"/tmp/ray": str(self.folder)}, **more)

    def archive(self):
        keys = [each["Key"] for each in self.s3.list_objects_v2(Bucket="logs").get("Contents", [])]
        return sorted(self.s3.get_object(Bucket="logs", Key=key)["Body"].read().decode() for key in keys)

    def read(self, folder, files):
        address = f"127.0.0.1:{free_port()}"
        pod = shipper.reader(self.cluster, self.cluster.logs, {"volumes": []}, "reader", folder, files)
        with self.running(pod["spec"]["containers"][0], {"127.0.0.1:8080": address}) as reader:
            output = ""
            while (found := logs.listed_files(output)) is None:
                output += next(reader.stdout)
            return logs.download(f"http://{address}", found)


@pytest.fixture
def pod(tmp_path, tool):
    programs, server = tool(toolchain.servers) / "bin", ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    pod = Pod(tmp_path, programs, "http://{}:{}".format(*server.get_host_and_port()))
    yield pod
    for each in pod.s3.list_objects_v2(Bucket="logs").get("Contents", []):
        pod.s3.delete_object(Bucket="logs", Key=each["Key"])
    server.stop()


def test_the_logs_of_a_crash_are_kept_beside_those_of_the_restarted_container(pod):
    pod.write(FIRST, {"raylet.out": "up\n", "job-driver-run.log": "step 1\n"})
    with pod.shipping():
        eventually(lambda: len(pod.archive()) == 3)
        pod.write(FIRST, {"raylet.out": "up\ncrash\n"})
        pod.write(SECOND, {"raylet.out": "up again\n", "job-driver-run.log": "anew\n"})

    assert pod.archive() == ["anew\n", "anew\n", "step 1\n", "step 1\n", "up\ncrash\n", "up again\n"]
    assert pod.read("nodes/head", "raylet.out") == (
        f"==> {FIRST}/raylet.out <==\nup\ncrash\n==> {SECOND}/raylet.out <==\nup again\n"
    )
    assert pod.read("jobs", "job-driver-other.log") == ""


def test_logs_stay_in_a_bucket_whose_etags_are_no_md5s(pod, monkeypatch):
    """S3's API reference says this of every object under SSE-KMS, which moto does not imitate."""

    def etag(key):
        is_multipart = getattr(key, "multipart", None)
        return f'"{hashlib.sha256(key.value).hexdigest()[:32]}{"-1" if is_multipart else ""}"'

    monkeypatch.setattr(FakeKey, "etag", property(etag))
    large = "x" * 2000
    pod.write(FIRST, {"raylet.out": "small\n", "gcs_server.out": large})

    # Above this size rclone uploads in parts, and with AWS as its provider it checks their ETag too.
    with pod.shipping(RCLONE_S3_UPLOAD_CUTOFF="1K", RCLONE_S3_PROVIDER="Minio", RCLONE_RETRIES="1"):
        eventually(lambda: pod.s3.list_objects_v2(Bucket="logs")["KeyCount"] == 2, 20)

    assert pod.archive() == ["small\n", large]
    assert pod.read("nodes/head", "raylet.out") == "small\n"
