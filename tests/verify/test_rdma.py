"""RDMA ports and their counters, in a made-up /sys and over a made-up netlink socket."""

import socket
import struct
import subprocess

import pytest

from rayform.verify.payload.cluster import Node
from rayform.verify.payload.rdma import bytes_moved, netlink_counters, ports
from rayform.verify.payload.rdma_ports import compare_ports
from tools import toolchain

EFA = {"state": "4: ACTIVE\n", "hw_counters/tx_bytes": "700\n", "hw_counters/tx_pkts": "9\n"}
INFINIBAND = {"state": "4: ACTIVE\n", "link_layer": "InfiniBand\n", "rate": "400 Gb/sec (4X NDR)\n"}
DOWN = {"state": "1: DOWN\n"}


def system(folder, *cards):
    """Each card is its driver, the files of its port, and whether the container was given it."""
    for number, (driver, port, is_given) in enumerate(cards):
        device = f"sys/class/infiniband/rdma{number}"
        files = {
            f"sys/class/infiniband_verbs/uverbs{number}/ibdev": f"rdma{number}\n",
            f"{device}/device/vendor": "",
        }
        files |= {f"{device}/ports/1/{name}": text for name, text in port.items()}
        for name, text in (files | ({f"dev/infiniband/uverbs{number}": ""} if is_given else {})).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        (folder / device / "device/driver").symlink_to(folder / driver)
    return folder


def test_a_port_counts_only_if_the_pod_was_given_it(tmp_path):
    roce = INFINIBAND | {"link_layer": "Ethernet\n", "counters/port_xmit_data": "10\n"}
    system(tmp_path, ("efa", EFA, True), ("efa", DOWN, True), ("efa", EFA, False), ("mlx5_core", roce, True))

    found = [(port["kind"], port["is_active"], port["gigabits"]) for port in ports(tmp_path)]

    assert found == [("EFA", True, 0), ("EFA", False, 0), ("RoCE", True, 400)]
    assert bytes_moved(tmp_path) == 740
    assert bytes_moved(system(tmp_path / "pod", ("mlx5_core", INFINIBAND, True))) is None


@pytest.mark.parametrize(
    ("odd", "usual", "outcomes", "seen"),
    [
        ([INFINIBAND, DOWN], [INFINIBAND, DOWN], "pass pass pass", "rdma0/1 at 400, rdma1/1 down"),
        (
            [INFINIBAND, DOWN],
            [INFINIBAND] * 2,
            "fail pass pass",
            "median is 800: rdma0/1 at 400, rdma1/1 down",
        ),
        ([{"rate": "100 Gb/sec (1X NDR)"}], [INFINIBAND], "fail pass pass", "median is 400: rdma0/1 at 100"),
        ([DOWN], [DOWN], "fail fail fail", "rdma0/1 down"),
    ],
)
def test_a_node_with_less_than_its_peers_is_named(tmp_path, odd, usual, outcomes, seen):
    answers = []
    for name, own in (("a", odd), ("b", usual), ("c", usual)):
        info = {"NodeID": name, "NodeManagerHostname": name, "NodeManagerAddress": name, "Resources": {}}
        cards = (("mlx5_core", INFINIBAND | port, True) for port in own)
        answers.append((Node(info, {"group": "gpu"}), ports(system(tmp_path / name, *cards))))

    results = list(compare_ports(answers))

    assert [result["outcome"] for result in results] == outcomes.split()
    assert results[0]["seen"].endswith(seen)


def kernel_constants(folder, *names):
    toolchain.need("gcc")
    prints = "".join(f'printf("%d ", {name});' for name in names)
    headers = "".join(f"#include <{name}.h>\n" for name in ("stdio", "linux/netlink", "rdma/rdma_netlink"))
    (folder / "constants.c").write_text(f"{headers}int main() {{ {prints} }}")
    toolchain.run("gcc", "constants.c", "-o", "constants", cwd=folder)
    return map(int, subprocess.check_output(folder / "constants").split())


def test_counters_are_read_over_netlink_with_the_kernels_own_constants(tmp_path, tool):
    get, stat, index, name, port, table, entry, key, value, done, request, dump, nested = tool(
        kernel_constants,
        tmp_path,
        *(f"RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_{command})" for command in ("GET", "STAT_GET")),
        *(f"RDMA_NLDEV_ATTR_{part}" for part in ("DEV_INDEX", "DEV_NAME", "PORT_INDEX", "STAT_HWCOUNTERS")),
        *(f"RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY{part}" for part in ("", "_NAME", "_VALUE")),
        *("NLMSG_DONE", "NLM_F_REQUEST", "NLM_F_DUMP", "NLA_F_NESTED"),
    )

    def attribute(kind, data):
        return struct.pack("HH", 4 + len(data), kind) + data + bytes(-len(data) % 4)

    def message(kind, *attributes, flags=0):
        return struct.pack("IHHII", 16 + sum(map(len, attributes)), kind, flags, 1, 0) + b"".join(attributes)

    device = attribute(index, struct.pack("I", 7))
    counter = attribute(
        entry | nested, attribute(key, b"tx_bytes\0") + attribute(value, struct.pack("Q", 2**40))
    )
    kernel, link = socket.socketpair(type=socket.SOCK_DGRAM)
    with kernel, link:
        kernel.send(message(get, device, attribute(name, b"rdmap79s0\0")))
        kernel.send(message(done))
        kernel.send(message(stat, device, attribute(table | nested, counter)))

        assert netlink_counters(link) == {"rdmap79s0": {"tx_bytes": 2**40}}
        assert kernel.recv(100) == message(get, flags=request | dump)
        assert kernel.recv(100) == message(stat, device, attribute(port, struct.pack("I", 1)), flags=request)
