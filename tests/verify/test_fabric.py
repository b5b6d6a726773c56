import copy
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from rayform.verify.config import GateConfig
from rayform.verify.gate import Gate
from rayform.verify.payload import gpu_probe
from rayform.verify.payload.all_reduce import Trial, verdict
from rayform.verify.payload.efas import active_efas
from rayform.verify.payload.nccl import nccl_network
from tests.harness import QUICK, SMALL_YAML
from tools import toolchain


@pytest.mark.ray
@pytest.mark.slow
def test_an_all_reduce_over_gloo_and_its_faults(ray_cluster, tool, tmp_path):
    python = "{}.{}".format(*sys.version_info)
    prefix = tool(toolchain.pytorch, python)
    (tmp_path / "sitecustomize.py").write_text(
        f"import sys; sys.path.append('{prefix}/lib/python{python}/site-packages')"
    )
    for library in (prefix / "lib").glob("*.so*"):
        if not library.name.startswith("libpython"):
            (tmp_path / library.name).symlink_to(library)
    env = f"{{PYTHONPATH: {tmp_path}, LD_LIBRARY_PATH: {tmp_path}}}"
    cluster = ray_cluster(f"workers: {{torch: {{{SMALL_YAML}, replicas: 2, allReduce: true, env: {env}}}}}")
    quick = copy.deepcopy(QUICK)

    check = cluster.verify(**quick)["all-reduce"]
    assert check.outcome == "pass", check
    assert check.seen.endswith("GB/s over Gloo on 2 ranks")

    quick["thresholds"]["minBusBandwidth"] = "1T"
    assert cluster.verify(**quick)["all-reduce"].seen.endswith("too slow")

    cluster.expectation.groups["torch"].efas = 32
    config = GateConfig(expectation=cluster.expectation, smoke=False, thresholds={"spill_limit": 1})
    checks = {
        check.name: check
        for check in Gate("main", cluster.access, cluster.token, config, tmp_path, print).run()
    }
    assert (checks["efa"].outcome, checks["all-reduce"].outcome) == ("fail", "fail")
    assert "has 0 of 32" in checks["efa"].seen
    assert "fi_pingpong" in checks["all-reduce"].seen, "Gloo is TCP, and proves nothing about EFA"


def test_an_efa_counts_if_it_is_up_and_given_to_the_pod(tmp_path):
    cards = [
        ("efa", "4: ACTIVE", True),
        ("efa", "1: DOWN", True),
        ("efa", "4: ACTIVE", False),
        ("mlx5", "4: ACTIVE", True),
    ]
    for number, (driver, state, given) in enumerate(cards):
        files = {f"sys/class/infiniband_verbs/uverbs{number}/ibdev": f"rdma{number}\n"}
        files |= {
            f"sys/class/infiniband/rdma{number}/{name}": state for name in ("ports/1/state", "device/vendor")
        }
        for name, text in (files | ({f"dev/infiniband/uverbs{number}": ""} if given else {})).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        (tmp_path / f"sys/class/infiniband/rdma{number}/device/driver").symlink_to(tmp_path / driver)

    assert active_efas(tmp_path) == 1


def test_a_driver_may_show_fewer_gpus_than_ray_has_only_if_they_are_mig_slices():
    def probe_two_beside_one(name):
        def call(step, result, *_):
            if step == "count":
                result._obj.value = 1
            elif step == "name":
                result.value = name.encode()

        with mock.patch.object(gpu_probe, "Driver", return_value=mock.Mock(call=call)):
            return gpu_probe.GpuProbe().probe("nvidia", 2)

    assert probe_two_beside_one("NVIDIA A100-SXM4-40GB MIG 1g.5gb") == ["NVIDIA A100-SXM4-40GB MIG 1g.5gb"]
    with pytest.raises(RuntimeError, match="shows 1 of 2 GPUs"):
        probe_two_beside_one("NVIDIA A100-SXM4-40GB")


# Older versions of aws-ofi-nccl write "Provider" and call their network "AWS Libfabric".
@pytest.mark.parametrize(
    ("plugin", "network", "efas", "outcome"),
    [
        ("Selected provider is efa, fabric is efa-direct (found 32 nics)", "Libfabric", 32, "pass"),
        ("Selected Provider is efa (found 4 nics)", "AWS Libfabric", 4, "pass"),
        ("Selected Provider is tcp;ofi_rxm (found 1 nics)", "AWS Libfabric", 32, "fail"),
        ("Selected provider is efa, fabric is efa (found 32 nics)", "Socket", 32, "fail"),
        ("Selected provider is efa, fabric is efa (found 32 nics)", "IB", 32, "fail"),
        ("No eligible providers were found", "", 32, "fail"),
        ("No eligible providers were found", "Socket", 0, "pass"),
    ],
)
def test_nccl_must_choose_efa_where_it_is_declared(plugin, network, efas, outcome):
    log = f"w1:71:71 [0] NCCL INFO NET/OFI {plugin}\n"
    log += f"w1:71:71 [0] NCCL INFO Using network {network}\n" if network else ""
    trial = Trial(["a", "b"], bandwidth=3e9, networks=(nccl_network(log),))

    assert verdict("gpu", SimpleNamespace(efas=efas, resources={"GPU": 8}), trial, None).outcome == outcome
