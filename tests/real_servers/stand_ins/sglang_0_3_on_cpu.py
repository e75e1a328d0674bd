"""`python sglang_0_3_on_cpu.py FLAGS` starts `sglang.launch_server` of a release that has no CPU mode.

Tensors are put on the host, and Triton interprets the attention kernels. The scheduler and the model are not
touched. The server's other processes import this file too, so they get the same treatment.
"""

import os
import runpy

import torch

os.environ["TRITON_INTERPRET"] = "1"

from sglang.srt import server_args
from sglang.srt.model_executor import model_runner
from vllm.model_executor.custom_op import CustomOp

FREE_GIGABYTES = 1
prepare_server_args = server_args.prepare_server_args
init_torch_distributed = model_runner.ModelRunner.init_torch_distributed


class CudaIsTheHost(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        return function(
            *args, **{k: v for k, v in (kwargs or {}).items() if (k, str(v)) != ("device", "cuda")}
        )


def arguments_for_cpu(words):
    arguments = prepare_server_args(words)
    arguments.device = "cpu"  # which `--device` refuses
    return arguments


def init_with_gloo(runner):
    """Of the two devices that this release knows, `xpu` is the one whose processes meet through Gloo."""
    runner.device = "xpu"
    free = init_torch_distributed(runner)
    runner.device = "cpu"
    CudaIsTheHost().__enter__()
    return free


CustomOp.dispatch_forward = lambda layer: layer.forward_native
torch.xpu.set_device = lambda _: None
model_runner.get_available_gpu_memory = lambda *_, **__: FREE_GIGABYTES
model_runner.ModelRunner.init_torch_distributed = init_with_gloo
server_args.prepare_server_args = arguments_for_cpu

if __name__ == "__main__":
    runpy.run_module("sglang.launch_server", run_name="__main__")
