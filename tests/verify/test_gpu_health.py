"""What the gate makes of the answers of a stand-in with NVML's C interface, and of other drivers' files."""

import ctypes
import json

import pytest
from ray._private.thirdparty.pynvml import pynvml

from rayform.verify.payload import nvml
from rayform.verify.payload.device_errors import amd_errors, neuron_errors
from rayform.verify.payload.gpu_faults import Peers, is_model, unchecked
from tests import gpu_stand_ins
from tests.harness import QUICK, SMALL, python_hook

GPU_1 = "GPU 1 (GPU-00000001)"
PCIE_CARD = "name=NVIDIA A100 80GB PCIe;links=12"
L40S = "name=NVIDIA L40S;links=-1"


@pytest.fixture(scope="module")
def library(tmp_path_factory, tool):
    tool(gpu_stand_ins.build, folder := tmp_path_factory.mktemp("stand-ins"))
    return folder / "lib/libnvidia-ml.so.1"


@pytest.fixture
def read(library, monkeypatch):
    monkeypatch.setattr(nvml, "LIBRARY", str(library))
    monkeypatch.setattr(nvml, "_SLOWDOWN_PAUSE", 0)

    def read(settings, visible=None, expected=8):
        monkeypatch.setenv("STAND_IN_NVML", settings)
        return nvml.read_gpus(visible, expected)

    return read


def test_nvidias_own_bindings_read_what_the_gate_reads(read, library, monkeypatch):
    """This keeps the stand-in and the gate from agreeing on an interface that NVML does not have."""
    ours = read("1.ecc=3;1.remap-pending=1;1.retiring=1;1.reasons=0xec;1.pstate=2;1.width=8;1.down=4")[
        "gpus"
    ][1]
    monkeypatch.setattr(pynvml, "nvmlLib", ctypes.CDLL(str(library)))
    pynvml.nvmlInit()
    gpu = pynvml.nvmlDeviceGetHandleByIndex(1)
    errors = (pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, pynvml.NVML_VOLATILE_ECC)
    links = [pynvml.nvmlDeviceGetNvLinkState(gpu, link) for link in range(18)]
    *_, is_pending, has_failed = pynvml.nvmlDeviceGetRemappedRows(gpu)

    assert ours == {
        "label": "GPU 1",
        "name": pynvml.nvmlDeviceGetName(gpu),
        "uuid": pynvml.nvmlDeviceGetUUID(gpu),
        "slot": pynvml.nvmlDeviceGetPciInfo(gpu).busId,
        "is_mig": pynvml.nvmlDeviceGetMigMode(gpu)[0] == pynvml.NVML_DEVICE_MIG_ENABLE,
        "ecc_errors": pynvml.nvmlDeviceGetTotalEccErrors(gpu, *errors),
        "remap_pending": is_pending,
        "remap_failed": has_failed,
        "retirement_pending": pynvml.nvmlDeviceGetRetiredPagesPendingStatus(gpu),
        "slowdowns": pynvml.nvmlDeviceGetCurrentClocksEventReasons(gpu)
        - pynvml.nvmlClocksEventReasonSwPowerCap,
        "performance_state": pynvml.nvmlDeviceGetPerformanceState(gpu),
        "width": pynvml.nvmlDeviceGetCurrPcieLinkWidth(gpu),
        "max_width": pynvml.nvmlDeviceGetMaxPcieLinkWidth(gpu),
        "links_up": links.count(pynvml.NVML_FEATURE_ENABLED),
        "links_down": [links.index(pynvml.NVML_FEATURE_DISABLED)],
    }
    assert list(nvml.SLOWDOWNS) == [
        pynvml.nvmlClocksEventReasonHwSlowdown,
        pynvml.nvmlClocksEventReasonSwThermalSlowdown,
        pynvml.nvmlClocksEventReasonHwThermalSlowdown,
        pynvml.nvmlClocksEventReasonHwPowerBrakeSlowdown,
    ]
    pynvml.nvmlShutdown()


@pytest.mark.ray
@pytest.mark.slow
def test_the_gate_names_every_fault_with_its_node_and_gpu(library, ray_cluster, tmp_path):
    settings = ";".join(gpu_stand_ins.EVERY_FAULT)
    own = f"{settings!r} if os.environ['RAYFORM_NODE'].endswith('1') else 'board=2'"
    source = f"import os\nos.environ['STAND_IN_NVML'] = {own}"
    env = {"LD_LIBRARY_PATH": str(library.parent), "PYTHONPATH": str(python_hook(tmp_path / "hook", source))}
    group = {"replicas": 2, "gpus": 8, "gpuModel": "H100", "env": env, **SMALL}

    check = ray_cluster(json.dumps({"workers": {"gpu": group}})).verify(**QUICK)["gpu-health"]

    assert (check.outcome, sorted(node.outcome for node in check.nodes)) == ("fail", ["fail", "pass"])
    assert [seen for seen in gpu_stand_ins.EVERY_FAULT.values() if seen not in check.named[0].seen] == []


def faults(read, settings, peers="", models=()):
    """The faults of a node beside two others."""
    nodes = [read(settings), read(peers), read(peers)]
    return list(Peers(nodes).faults(nodes[0], 8, models))


@pytest.mark.parametrize(
    ("settings", "outcome", "seen"),
    [
        ("count=7", "fail", "the driver shows 7 of 8 GPUs"),
        ("1.name=NVIDIA H200", "fail", f"{GPU_1} is the model NVIDIA H200, and not H100"),
        ("driver=570.1", "fail", "it runs driver 570.1, where its group runs 580.95.05"),
        ("1.lost=1", "fail", "GPU 1 does not answer: nvmlDeviceGetHandleByIndex_v2 failed: GPU is lost"),
        ("1.hung=1", "fail", "GPU 1 does not answer: Unknown Error"),
        ("1.ecc=3", "fail", f"{GPU_1} has had 3 uncorrectable ECC errors since its last reset"),
        ("1.remap-failed=1", "fail", f"{GPU_1} has failed to remap a row of its memory"),
        ("1.remap-pending=1", "fail", f"{GPU_1} has a pending row remap, and needs a reset"),
        ("1.retiring=1", "warn", f"{GPU_1} has memory pages that it will retire at its next reset"),
        (
            "1.reasons=0x48",
            "fail",
            f"{GPU_1} is throttled by hardware slowdown and hardware thermal slowdown",
        ),
        ("1.reasons=0x88", "fail", f"{GPU_1} is throttled by hardware slowdown and hardware power brake"),
        ("1.reasons=0x24", "warn", f"{GPU_1} is throttled by software thermal slowdown"),
        ("1.width=8", "fail", f"{GPU_1} has a PCIe link of width x8, where its peers have x16"),
        ("1.down=0x5", "fail", f"{GPU_1} has 16 NVLinks up, where the group's median is 18; down: 0, 2"),
        ("1.down=0x3ffff", "fail", f"{GPU_1} has 0 NVLinks up, where the group's median is 18"),
    ],
)
def test_a_fault_names_its_gpu(read, settings, outcome, seen):
    assert faults(read, settings, models=["H100"]) == [(outcome, seen)]


@pytest.mark.parametrize(
    ("settings", "peers"),
    [
        pytest.param("", "", id="errors that were corrected, or are from before a reset"),
        pytest.param("reasons=0x4", "", id="a job at the power cap"),
        pytest.param("blip=0x8", "", id="a change of the performance state"),
        pytest.param("width=8", "width=8", id="an instance type that wires half of the lanes"),
        pytest.param("1.width=8;1.pstate=8", "", id="an idle GPU with a narrow link"),
        pytest.param("1.width=8;1.max-width=8", "", id="a narrow slot"),
        pytest.param(f"{PCIE_CARD};down=0xfff", f"{PCIE_CARD};down=0xfff", id="PCIe cards without bridges"),
        pytest.param("count=2;mig=1;down=0x3ffff", "", id="MIG"),
        pytest.param("name=NVIDIA L4;links=-1;ecc=-1", "", id="another model without NVLink or ECC"),
    ],
)
def test_what_is_normal_is_no_fault(read, settings, peers):
    assert faults(read, settings, peers) == []


def group_faults(read, *settings):
    """The faults of each node of a group, which has one node for each of the settings."""
    nodes = [read(each) for each in settings]
    return [list(Peers(nodes).faults(node, len(node["gpus"]), ())) for node in nodes]


@pytest.mark.parametrize("nodes", [1, 2, 3])
@pytest.mark.parametrize(
    "machine",
    [
        pytest.param(f"{L40S};count=2;1.width=4", id="an x16 and an x4 slot"),
        pytest.param(f"{L40S};count=2;1.width=4;bus=-1", id="the same without PCI addresses"),
        pytest.param(f"{PCIE_CARD};count=3;2.down=0xfff", id="a bridged pair and a single card"),
    ],
)
def test_a_machine_whose_slots_differ_has_no_fault(read, machine, nodes):
    assert group_faults(read, *[machine] * nodes) == [[]] * nodes


def test_pods_that_each_see_another_slot_as_gpu_0_have_no_fault(read):
    wide, narrow = f"{L40S};count=1;bus=1", f"{L40S};count=1;bus=2;width=4"

    assert group_faults(read, wide, narrow, wide, narrow) == [[]] * 4


@pytest.mark.parametrize("addresses", ["", "bus=-1"])
def test_a_card_is_judged_by_the_same_slot_of_the_other_nodes(read, addresses):
    sound = f"{L40S};count=4;{addresses};1.width=16;width=8"
    seen = f"{GPU_1} has a PCIe link of width x8, where its peers have x16"

    assert group_faults(read, f"1.width=8;{sound}", sound) == [[("fail", seen)], []]


def test_a_card_without_the_bridge_that_its_slot_has_elsewhere_warns(read):
    sound = f"{PCIE_CARD};count=4;0.down=0;1.down=0;down=0xfff"

    unbridged, other = group_faults(read, f"{PCIE_CARD};count=4;down=0xfff", sound)

    assert [(outcome, seen[:5]) for outcome, seen in unbridged] == [("warn", "GPU 0"), ("warn", "GPU 1")]
    assert other == []


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("board", ["", "name=Tesla V100-SXM2-16GB;links=6"])
def test_on_a_board_whose_slots_are_alike_a_slot_that_is_narrow_on_every_node_fails(read, board, nodes):
    seen = f"{GPU_1} has a PCIe link of width x8, where its peers have x16"

    assert group_faults(read, *[f"{board};1.width=8"] * nodes) == [[("fail", seen)]] * nodes


def test_a_busy_gpu_that_is_narrower_than_its_idle_peers_fails(read):
    seen = f"{GPU_1} has a PCIe link of width x8, where its peers have x16"

    assert group_faults(read, "pstate=8;1.pstate=0;1.width=8") == [[("fail", seen)]]


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("model", ["", L40S])
@pytest.mark.parametrize(
    ("settings", "failed"),
    [
        pytest.param("1.width={0};1.pstate=8", 1, id="alone in its performance state"),
        pytest.param("width={0}", 8, id="every GPU"),
        pytest.param("width={0};pstate=8;max-width=8", 8, id="every GPU, idle"),
        pytest.param("width={0};max-width=-1", 8, id="without a known maximum"),
        pytest.param("1.width={0};1.max-width={0}", 1, id="with a maximum that the slot has lowered"),
    ],
)
def test_a_link_of_one_or_two_lanes_fails_whatever_the_peers_have(read, model, settings, failed, width):
    (found,) = group_faults(read, f"{model};{settings.format(width)}")

    assert [outcome for outcome, _ in found] == ["fail"] * failed
    assert ("fail", f"{GPU_1} has a PCIe link of only x{width}") in found


def test_a_board_whose_slots_all_offer_one_lane_fails(read):
    (found,) = group_faults(read, "width=1;max-width=1")

    assert [outcome for outcome, _ in found] == ["fail"] * 8


def test_one_lane_only_warns_if_no_card_of_the_model_shows_that_it_can_do_more(read):
    (found,) = group_faults(read, f"{L40S};width=1;max-width=1")

    assert [outcome for outcome, _ in found] == ["warn"] * 8


@pytest.mark.parametrize(
    "settings", ["name=NVIDIA GH200 480GB;count=1;width=1;max-width=1", "name=NVIDIA GB200;count=4;width=1"]
)
def test_one_lane_is_normal_on_a_superchip(read, settings):
    assert group_faults(read, settings) == [[]]


def test_a_link_that_is_down_on_every_gpu_of_a_fully_wired_board_fails(read):
    assert len(faults(read, "down=1", peers="down=1")) == 8


@pytest.mark.parametrize(("gpus", "outcomes"), [(8, ["fail"] * 8), (2, ["warn"] * 2), (1, [])])
def test_a_group_without_any_nvlink_fails_only_on_whole_boards(read, gpus, outcomes):
    node = read(f"count={gpus};down=0x3ffff")

    assert [outcome for outcome, _ in Peers([node]).faults(node, gpus, ())] == outcomes


def test_only_the_nodes_own_gpus_are_read(read):
    def labels(settings, visible):
        return [(gpu["label"], gpu["uuid"][-1]) for gpu in read(settings, visible, expected=2)["gpus"]]

    assert labels("", "4,6") == [("GPU 4", "4"), ("GPU 6", "6")]
    assert labels("", "GPU-00000005,GPU-00000003") == [("GPU 0", "5"), ("GPU 1", "3")]
    assert labels("count=2", "4,6") == labels("", None) == [("GPU 0", "0"), ("GPU 1", "1")]


def test_what_the_driver_does_not_report_is_said(read):
    assert unchecked(read("ecc=-1;width=-1")["gpus"]) == ["ECC errors", "PCIe width"]
    with pytest.raises(RuntimeError, match="nvmlInit_v2 failed: Driver Not Loaded"):
        read("loaded=0")


@pytest.mark.parametrize(
    ("name", "fits", "does_not"),
    [
        ("Tesla T4", "T4", "T4G"),
        ("Tesla V100-SXM2-32GB", "V100-32G", "A100-40G"),
        ("NVIDIA A10G", "A10", "A100-40G"),
        ("NVIDIA A100-SXM4-40GB", "A100-40G", "A100-80G"),
        ("NVIDIA A100 80GB PCIe", "A100-80G", "A10"),
        ("NVIDIA L4-3Q", "L4", "L40S"),
        ("NVIDIA L40S", "L40S", "L4"),
        ("NVIDIA GB200", "B200", "B300"),
        ("NVIDIA B300 SXM6 AC", "B300", "B200"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTX-PRO-6000", "RTX-PRO-4500"),
    ],
)
def test_the_drivers_name_is_matched_to_a_model(name, fits, does_not):
    assert (is_model(name, fits), is_model(name, does_not)) == (True, False)


def test_amd_and_neuron_errors_are_read_only_for_the_devices_that_the_node_was_given(tmp_path):
    files = {"dev/dri/renderD128": "", "dev/neuron1": ""}
    for number in (0, 1):
        files[f"sys/devices/0000:0{number}:00.0/ras/umc_err_count"] = "ue: 2\nce: 40\n"
        files[f"sys/devices/0000:0{number}:00.0/ras/gfx_err_count"] = "ue: 1\nce: 0\n"
        for memory in ("mem", "sram"):
            files[
                f"sys/devices/virtual/neuron_device/neuron{number}/stats/hardware/{memory}_ecc_uncorrected"
            ] = "2\n"
        (render := tmp_path / f"sys/class/drm/renderD{128 + number}").mkdir(parents=True)
        (render / "device").symlink_to(tmp_path / f"sys/devices/0000:0{number}:00.0")
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    assert amd_errors(tmp_path) == {"GPU 0000:00:00.0": 3}
    assert neuron_errors(tmp_path) == {"neuron1": 4}
