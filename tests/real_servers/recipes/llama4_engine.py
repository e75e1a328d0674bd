"""Give SGLang's Engine precomputed image features, as in the report. It starts its scheduler as a process."""

import os

import torch
from vllm.model_executor.custom_op import CustomOp

# Otherwise it looks for all-reduce in sgl-kernel, although one process needs none.
os.environ["USE_VLLM_CUSTOM_ALLREDUCE"] = "1"
# SGLang 0.4.9 calls this private function, which PyTorch has since dropped.
torch._C._cpu._is_amx_tile_supported = lambda: False
# It borrows vLLM's layers, which on a CPU cannot choose their kernels outside vLLM's own engine.
CustomOp.dispatch_forward = lambda layer: layer.forward_native

if __name__ == "__main__":
    import sglang
    from transformers import AutoConfig, AutoTokenizer

    MODEL = "/models/llama4"
    config = AutoConfig.from_pretrained(MODEL)
    prompt = f"<bos><|image_start|><|image|>{'<|patch|>' * 3}<|image_end|>What is this?"
    ids = AutoTokenizer.from_pretrained(MODEL).encode(prompt)
    engine = sglang.Engine(
        model_path=MODEL,
        device="cpu",
        dtype="bfloat16",
        attention_backend="torch_native",
        grammar_backend="none",
        enable_multimodal=True,
        disable_overlap_schedule=True,
        disable_radix_cache=True,
        max_total_tokens=1024,
    )

    def answer(features):
        return engine.generate(
            input_ids=ids,
            image_data=[{"modality": "IMAGE", "precomputed_features": features}],
            sampling_params={"max_new_tokens": 1, "temperature": 0},
            return_logprob=True,
        )["meta_info"]

    try:
        torch.manual_seed(0)
        first, second = torch.randn(2, 3, config.text_config.hidden_size)
        answers = [answer(features) for features in (first, first, second)]
    finally:
        engine.shutdown()
    assert [each["prompt_tokens"] for each in answers] == [len(ids)] * 3, "the caller's ids were changed"
    once, again, other = (each["output_token_logprobs"] for each in answers)
    assert once == again != other, f"the answer does not follow the features: {once}, {again}, {other}"
