"""An engine for Ray Serve LLM that runs the model with Transformers, since PyPI's vLLM needs a GPU.

Ray loads it through its own variable RAYLLM_VLLM_ENGINE_CLS. It follows Ray's `LLMEngine` protocol.
"""

from ray.llm._internal.serve.core.configs.openai_api_models import CompletionResponse
from transformers import AutoModelForCausalLM, AutoTokenizer


class Engine:
    def __init__(self, llm_config):
        self.arguments = llm_config.get_engine_config().get_initialization_kwargs()

    async def start(self):
        self.tokenizer = AutoTokenizer.from_pretrained(self.arguments["model"])
        self.model = AutoModelForCausalLM.from_pretrained(self.arguments["model"], dtype="float32")

    async def check_health(self):
        assert self.model

    def routing_stats(self):
        return {}

    async def completions(self, request, raw_request_info=None):
        prompt = self.tokenizer(request.prompt, return_tensors="pt")
        (tokens,) = self.model.generate(**prompt, max_new_tokens=request.max_tokens, do_sample=False)
        new = tokens[prompt["input_ids"].shape[1] :]
        reason = "length" if len(new) == request.max_tokens else "stop"
        yield CompletionResponse(
            model=request.model,
            choices=[{"index": 0, "text": self.tokenizer.decode(new), "finish_reason": reason}],
            usage={"completion_tokens": len(new), "total_tokens": len(tokens)},
        )
