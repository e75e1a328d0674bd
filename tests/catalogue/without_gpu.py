"""`python without_gpu.py PROBE` runs a probe unchanged where there is no GPU and no kernel library."""

import runpy
import sys
import types
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec

import torch

# GPU kernels and their compiler, vLLM where SGLang wants only its kernels, and the unused outlines.
ABSENT = {"flashinfer", "sgl_kernel", "triton", "vllm", "outlines"}


class StandInType(type):
    def __getattr__(cls, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return StandInType(name, (), {"__init__": lambda *_, **__: None, "__call__": lambda _, same: same})


class StandInModule(types.ModuleType):
    """Lets any name be imported, subclassed or used as a decorator. Nothing in it computes."""

    def __getattr__(self, name):
        return getattr(StandInType("StandIn", (), {}), name)


class StandInImporter:
    def __init__(self):
        self.packages = {name for name in ABSENT if not find_spec(name)}

    def find_spec(self, name, path=None, target=None):
        return ModuleSpec(name, self, is_package=True) if name.partition(".")[0] in self.packages else None

    def create_module(self, spec):
        return StandInModule(spec.name)

    def exec_module(self, module):
        pass


class CudaTensor(torch.Tensor):
    """Like a tensor on a GPU, it refuses `numpy` until `cpu` has been called."""

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy.")
        return self.cpu().numpy()

    def cpu(self):
        return self.as_subclass(torch.Tensor)


def compile_nothing(function=None, **_):
    return function or compile_nothing


def stand_in_for_sglang():
    """SGLang imports its kernels whatever the device. vLLM and transformers need none of this."""
    # PyTorch looks for Triton on this import, and must not find the stand-in.
    import_module("torch._dynamo")
    sys.meta_path.append(StandInImporter())
    torch.compile = compile_nothing
    # SGLang 0.4.9 calls this private function, which PyTorch has since dropped.
    torch._C._cpu._is_amx_tile_supported = lambda: False


if __name__ == "__main__":
    torch.Tensor.cuda = lambda tensor: tensor.as_subclass(CudaTensor)
    if find_spec("sglang"):
        stand_in_for_sglang()
    runpy.run_path(sys.argv[1], run_name="__main__")
