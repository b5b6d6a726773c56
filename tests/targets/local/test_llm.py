"""An `llm` block under Ray Serve LLM itself. vLLM's API and arguments are real, and its engine is not."""

import json
import os

import pytest
import requests

from tests.harness import QUICK, ROOT, SMALL, run
from tests.plan.test_llm import LAYOUTS, config_of
from tools import toolchain

pytestmark = [pytest.mark.engine, pytest.mark.slow]

BUNDLES = """
import json, sys
from ray.serve.llm import LLMConfig
for config in json.loads(sys.argv[1]):
    engine = LLMConfig.model_validate(config).get_engine_config()
    print("bundles", sum(bundle.get("GPU", 0) for bundle in engine.placement_bundles))
"""


def test_rays_own_llm_config_accepts_every_derived_one_and_asks_for_the_planned_gpus(tool):
    def bundles(configs):
        return run([tool(toolchain.vllm), "-c", BUNDLES, json.dumps(configs)], ROOT, os.environ)

    configs = [config_of(llm, group) for llm, group, *_ in LAYOUTS]
    configs.append(config_of("model: Qwen/Qwen3-8B, replicas: {min: 0, max: 2}", "gpus: 2, gpuModel: L4"))

    lines = bundles([*configs, configs[0] | {"accelerator_type": "H101"}]).failed("H101").stdout.splitlines()

    gpus = [float(line.split()[1]) for line in lines if line.startswith("bundles")]
    assert gpus == [*(tensor * pipeline for _, _, tensor, pipeline, _ in LAYOUTS), 1]


@pytest.mark.timeout(1200)
def test_a_small_model_answers_the_derived_probe_and_one_that_cannot_load_fails_the_update(new_project, tool):
    project = new_project()
    llm = {"model": toolchain.CHAT_MODEL, "group": "cpu", "cache": str(tool(toolchain.chat_model))}
    cluster = {
        "python": str(tool(toolchain.vllm)),
        "env": {"RAYLLM_VLLM_ENGINE_CLS": "tests.llm_engine.Engine", "PYTHONPATH": str(ROOT)}
        | {"HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1"},
        "workers": {"cpu": SMALL | {"cpu": 4, "memory": "6Gi"}},
    }
    services = {"chat": {"cluster": cluster, "applications": {"smol": {"llm": llm}}}}
    project.configure({}, services=services, verify=QUICK)

    project.up().ok()

    assert project.verify("--last").ok().checks()["probes"]["outcome"] == "pass"
    question = {"model": toolchain.CHAT_MODEL, "prompt": "The capital of France is", "max_tokens": 8}
    answer = requests.post(project.outputs()["services"]["chat"]["url"] + "/v1/completions", json=question)
    assert "Paris" in answer.json()["choices"][0]["text"]
    assert "smol is running" in project.rayform("status", project.stack).ok().stdout

    llm["engine"] = {"max_num_seq": 8}
    project.configure({}, services=services, verify=QUICK)
    project.up().failed("Unknown engine argument: max_num_seq")
