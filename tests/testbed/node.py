"""The first process inside the testbed's namespaces: prepares them, then runs Kubernetes until killed."""

import ipaddress
import json
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from rayform.dashboard.tunnel import splice
from tests.testbed import image_store, volumes
from tools import toolchain
from tools.images import PAUSE_IMAGE

NODE = "testbed"
ADDRESS = "10.77.0.1"
POD_NETWORK = "10.78.0.0/24"
SERVICE_NETWORK = "10.79.0.0/24"
# A registry that holds no image, on the testbed's own loopback.
EMPTY_REGISTRY = "localhost:5000"
REPORTED_CPUS = 32
CRI = "/run/containerd/containerd.sock"


def sh(*command):
    subprocess.run([str(word) for word in command], check=True)


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def isolate_mounts(home):
    cgroups = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    cgroups = {mount[1]: mount for mount in cgroups if mount[2] in ("cgroup", "cgroup2")}.values()
    sh("mount", "--make-rshared", "/")
    sh("mount", "-t", "tmpfs", "tmpfs", "/sys/fs/cgroup")
    for _, path, kind, options, *_ in cgroups:
        Path(path).mkdir(exist_ok=True)
        sh("mount", "-t", kind, "-o", options, kind, path)
    sh("mount", "-t", "tmpfs", "tmpfs", "/run")
    for name in ("lib", "log"):
        (home / name).mkdir()
        sh("mount", "--bind", home / name, f"/var/{name}")

    # The kubelet would set these for the whole host. It finds the values it wants, and cannot write.
    for folder in ("/proc/sys/vm", "/proc/sys/kernel"):
        sh("mount", "--bind", "-o", "ro", folder, folder)
    for name, value in {"vm/overcommit_memory": 1, "kernel/panic": 10, "kernel/panic_on_oops": 1}.items():
        sh("mount", "--bind", write(home / "sysctl" / name, f"{value}\n"), f"/proc/sys/{name}")


def report_cpus(count):
    """Lets pods whose requests equal their limits fit on a small machine."""
    system = Path("/sys/devices/system")
    for name in ("cpu", "node"):
        if (system / name).exists():
            sh("mount", "-t", "tmpfs", "tmpfs", system / name)
    for name in ("online", "possible", "present"):
        write(system / "cpu" / name, f"0-{count - 1}\n")
    for cpu in range(count):
        write(system / f"cpu/cpu{cpu}/topology/core_id", f"{cpu}\n")
        write(system / f"cpu/cpu{cpu}/topology/physical_package_id", "0\n")


def isolate_network():
    sh("hostname", NODE)
    sh("ip", "link", "add", "eth0", "type", "veth", "peer", "name", "nowhere")
    for link in ("lo", "eth0", "nowhere"):
        sh("ip", "link", "set", link, "up")
    sh("ip", "address", "add", f"{ADDRESS}/24", "dev", "eth0")
    sh("ip", "route", "add", "default", "via", "10.77.0.2")
    write("/proc/sys/net/ipv4/ip_forward", "1")
    write("/proc/sys/net/bridge/bridge-nf-call-iptables", "1")


def self_signed(home, hosts):
    """Writes tls.crt and tls.key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, NODE)])
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(30))
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (home / "tls.crt").write_bytes(certificate.public_bytes(pem))
    plain = (serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
    (home / "tls.key").write_bytes(key.private_bytes(pem, *plain))


def credentials(home, outer_port):
    """Writes one self-signed certificate, an admin token, and a kubeconfig for each side."""
    self_signed(
        home, [x509.IPAddress(ipaddress.ip_address(ip)) for ip in ("127.0.0.1", ADDRESS, "10.79.0.1")]
    )
    token = secrets.token_hex(16)
    write(home / "tokens.csv", f"{token},admin,admin,system:masters\n")
    for file, port in (("inner.kubeconfig", 6443), ("kubeconfig", outer_port)):
        cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(home / "tls.crt")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": NODE,
            "clusters": [{"name": NODE, "cluster": cluster}],
            "users": [{"name": NODE, "user": {"token": token}}],
            "contexts": [{"name": NODE, "context": {"cluster": NODE, "user": NODE}}],
        }
        write(home / file, config)


def forward(listener):
    """Joins a socket on the host's loopback, inherited from outside, to the API server."""

    def serve(client):
        with client, socket.socket() as server:
            if server.connect_ex(("127.0.0.1", 6443)) == 0:
                splice(client, server)

    while True:
        threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()


def wait_for(*command):
    while subprocess.run([str(word) for word in command], capture_output=True).returncode:
        time.sleep(0.3)


def start(home, program, *arguments):
    with (home / f"{Path(program).name}.log").open("a") as log:
        return subprocess.Popen([str(word) for word in (program, *arguments)], stdout=log, stderr=log)


def start_control_plane(home, programs):
    key, certificate = home / "tls.key", home / "tls.crt"
    start(home, programs / "etcd", "--data-dir=/run/etcd")
    start(
        home,
        programs / "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        f"--advertise-address={ADDRESS}",
        f"--service-cluster-ip-range={SERVICE_NETWORK}",
        f"--tls-cert-file={certificate}",
        f"--tls-private-key-file={key}",
        f"--token-auth-file={home / 'tokens.csv'}",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--kubelet-preferred-address-types=InternalIP",
        "--allow-privileged",
        # Kueue serves an API of its own behind this server.
        f"--requestheader-client-ca-file={certificate}",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        f"--proxy-client-cert-file={certificate}",
        f"--proxy-client-key-file={key}",
        # This feature needs a newer etcd, without which the API server ends kwok's watches.
        "--feature-gates=WatchList=false",
    )
    kubeconfig = f"--kubeconfig={home / 'inner.kubeconfig'}"
    wait_for(programs / "kubectl", kubeconfig, "--cache-dir=/run/kubectl", "get", "--raw=/readyz")
    alone = (kubeconfig, "--leader-elect=false", "--secure-port=0")
    start(home, programs / "kube-scheduler", *alone)
    start(
        home,
        programs / "kube-controller-manager",
        *alone,
        f"--root-ca-file={certificate}",
        "--flex-volume-plugin-dir=/run/flex",
        # Node objects without a kubelet send no heartbeat.
        "--node-monitor-grace-period=1h",
    )


def start_runtime(home, prefix, leases="/var/lib/cni/networks"):
    """Runtimes that share the folder of `leases` can share the pods' bridge."""
    ipam = {"type": "host-local", "subnet": POD_NETWORK, "routes": [{"dst": "0.0.0.0/0"}], "dataDir": leases}
    bridge = {"type": "bridge", "bridge": "cni0", "isGateway": True, "hairpinMode": True, "ipam": ipam}
    write(home / "cni/pods.conflist", {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]})
    config = f"""
        version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{PAUSE_IMAGE}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        cni = {{ bin_dir = "{prefix}/lib/cni", conf_dir = "{home}/cni" }}
    """
    runtime = start(home, "containerd", "--config", write(home / "containerd.toml", config))
    wait_for("ctr", "version")
    return runtime


def start_kubelet(home, programs, kubeconfig, settings, *flags):
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{CRI}",
        "cgroupDriver": "cgroupfs",
        # The kernel would refuse QoS cgroups with every reported CPU. Pods' limits still apply.
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "resolvConf": "",
        "clusterDNS": [ADDRESS],
        "clusterDomain": "cluster.local",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "evictionHard": {"memory.available": "10Mi", "nodefs.available": "10Mi"},
        "imageGCHighThresholdPercent": 100,
        "volumePluginDir": "/run/flex",
        "featureGates": {"KubeletInUserNamespace": True},
    }
    config = write(home / "kubelet.json", kubelet | settings)
    flags = (f"--config={config}", f"--kubeconfig={kubeconfig}", f"--node-ip={ADDRESS}", *flags)
    return start(home, programs / "kubelet", *flags)


def start_service_proxy(home, programs, node):
    return start(
        home,
        programs / "kube-proxy",
        f"--kubeconfig={home / 'inner.kubeconfig'}",
        f"--hostname-override={node}",
        "--proxy-mode=nftables",
        f"--cluster-cidr={POD_NETWORK}",
        "--conntrack-max-per-core=0",
        "--conntrack-tcp-timeout-established=0",
        "--conntrack-tcp-timeout-close-wait=0",
    )


def start_network_policies(home, node):
    return start(
        home,
        toolchain.kube_router() / "kube-router",
        f"--kubeconfig={home / 'inner.kubeconfig'}",
        f"--hostname-override={node}",
        f"--service-cluster-ip-range={SERVICE_NETWORK}",
        "--run-router=false",
        "--run-service-proxy=false",
        "--enable-cni=false",
    )


def start_dns(home, programs):
    source = f"kubernetes cluster.local {{\n kubeconfig {home / 'inner.kubeconfig'} {NODE}\n ttl 1\n }}"
    zone = f".:53 {{\n {source}\n bind {ADDRESS}\n}}"
    return start(home, programs / "coredns", "-conf", write(home / "Corefile", zone))


def start_provisioner(home, programs, name, folder, seen_at, topology):
    kubectl = [programs / "kubectl", f"--kubeconfig={home / 'inner.kubeconfig'}", "--cache-dir=/run/kubectl"]
    provisioner = volumes.Provisioner(name, kubectl, folder, seen_at, topology)
    provisioner.start()
    return provisioner


def start_node(home, programs):
    kubeconfig, disks = home / "inner.kubeconfig", Path("/var/lib/volumes")
    provisioner = start_provisioner(home, programs, volumes.NAME, disks, disks, "kubernetes.io/hostname")
    provisioner.run("create", "-f-", item=volumes.DEFAULT_CLASS)
    start_kubelet(home, programs, kubeconfig, {})
    wait_for(
        programs / "kubectl", f"--kubeconfig={kubeconfig}", "--cache-dir=/run/kubectl", "get", "node", NODE
    )
    start_service_proxy(home, programs, NODE)
    start_network_policies(home, NODE)
    start_dns(home, programs)
    (home / "registry").mkdir()
    port = EMPTY_REGISTRY.split(":")[1]
    start(home, sys.executable, "-m", "http.server", "--bind=127.0.0.1", "-d", home / "registry", port)


def start_cluster(home, prefix, listener_fd):
    """Prepares the namespaces and starts the control plane."""
    # The rig holds the other end of standard input. If it dies, so does this process and with it every pod.
    threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0)), daemon=True).start()
    listener = socket.socket(fileno=int(listener_fd))
    sh("mount", "-t", "sysfs", "sysfs", "/sys")
    isolate_mounts(home)
    isolate_network()
    credentials(home, listener.getsockname()[1])
    threading.Thread(target=forward, args=(listener,), daemon=True).start()
    start_control_plane(home, prefix / "bin")


def main(home, prefix, listener_fd, images):
    home, prefix = Path(home), Path(prefix)
    start_cluster(home, prefix, listener_fd)
    image_store.copy(Path(images), home / "lib/containerd")
    start_runtime(home, prefix)
    report_cpus(REPORTED_CPUS)
    start_node(home, prefix / "bin")
    while True:
        os.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
