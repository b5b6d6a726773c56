"""The guide's example, with real PyTorch, while workers and the head are killed at random moments."""

import random
import time

import pytest

from tests import lives
from tests.harness import FAST_STOP, eventually
from tests.targets.kubernetes.stack import Stack
from tools import toolchain

pytestmark = [pytest.mark.testbed, pytest.mark.slow]

STEPS = 60


def training_cluster(torch, folder):
    """PyTorch comes from this machine, as does the folder in which the tests read the steps."""
    folder.chmod(0o777)
    size = {"memory": "3Gi", "objectStore": {"size": "100Mi"}}
    return {
        "head": size | {"cpu": 2},
        "workers": {"a": size | {"replicas": 2, "cpu": 2, "rayStartParams": {"num-cpus": "1"}}},
        "mounts": {"/torch": {"hostPath": str(torch), "readOnly": True}, "/data": {"hostPath": str(folder)}},
        "env": {
            "PYTHONPATH": "/torch/lib/python3.11/site-packages",
            "LD_LIBRARY_PATH": "/torch/lib",
            "OMP_NUM_THREADS": "1",
        },
        "restricted": False,
        **FAST_STOP,
    }


def training_job(steps=STEPS):
    return {
        "entrypoint": f"python train.py --steps={steps} --every=10",
        "workingDir": "code",
        "checkpoints": "/data",
        "accept": {"unsafe-checkpoints": "the testbed has one node"},
    }


def steps_of(folder, run):
    file = folder / run / "steps"
    return [line.split() for line in file.read_text().split("\n")[:-1]] if file.exists() else []


def await_step(folder, run, attempt, step):
    eventually(
        lambda: any(int(a) == attempt and int(s) >= step for a, s, _ in steps_of(folder, run)), 300, 0.05
    )


@pytest.fixture(scope="module")
def stack(kuberay, new_project, tool, tmp_path_factory):
    lives.write_code(project := new_project("oldest", kuberay.programs))
    folder = tmp_path_factory.mktemp("checkpoints")
    cluster = training_cluster(tool(toolchain.pytorch, "3.11"), folder)
    stack = Stack(
        project,
        kuberay,
        "rayform-training",
        clusters={"main": cluster},
        jobs={"train": training_job() | {"wait": True}},
    )
    stack.folder = folder
    stack.up(when="never").ok()
    stack.weights = lives.weights(project, "train")[1]
    return stack


@pytest.mark.parametrize("seed", range(10))
def test_a_run_ends_with_the_weights_of_an_undisturbed_one(stack, seed):
    chance, project = random.Random(seed), stack.project
    kills = 2 if seed % 5 == 4 else 1
    run, victims = lives.submit(project, "--job=train", f"--env=KILLS={kills}"), []
    for attempt in range(1, kills + 1):
        group, step = (
            "headgroup" if (seed + attempt) % 3 == 0 else "a",
            chance.randint(1, 20) + 20 * (attempt - 1),
        )
        await_step(stack.folder, run, attempt, step)
        pod = chance.choice(sorted(stack.pods(group)))
        time.sleep(chance.uniform(0, 0.1))
        if chance.random() < 0.5:
            stack.raylet(pod).kill()
        else:
            stack.kubectl("exec", pod, "--", "pkill", "-KILL", "-f", "raylet|gcs_server|ray::", check=False)
            stack.kubectl("delete", "pod", pod, "--force", "--grace-period=0")
        victims.append("the head" if group == "headgroup" else f"(pod {pod} on ")

    ended = lives.reaches(project, run, "succeeded", seconds=400)

    assert (lives.weights(project, run)[1], ended["retries_used"]) == (stack.weights, 0)
    assert lives.never_overlap(attempt for attempt, _, _ in steps_of(stack.folder, run))
    verdicts = lives.verdicts(ended)
    assert [blame for blame, _ in verdicts] == ["machine"] * len(victims), verdicts
    assert all(victim in text for victim, (_, text) in zip(victims, verdicts, strict=True)), verdicts
