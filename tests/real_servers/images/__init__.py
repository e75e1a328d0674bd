"""Images of the real vLLM and SGLang that serve a tiny model on a CPU. No image registry is needed."""

import platform
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import docker

from tests.real_servers.images import assembly, sglang, vllm
from tests.real_servers.images.steps import PREFIX, python, step, torch_prefix

MODELS = Path(__file__).parents[1] / "models"
VARIABLES = {
    "PATH": f"{PREFIX}/bin:/usr/bin",
    "OMP_NUM_THREADS": "1",
    # The servers stay on loopback, fetch nothing and report nothing.
    "HF_HUB_OFFLINE": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "SGLANG_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    # The images have no compiler.
    "TORCHDYNAMO_DISABLE": "1",
    "VLLM_USE_AOT_COMPILE": "0",
    "VLLM_USE_BYTECODE_HOOK": "0",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "SGLANG_USE_CPU_ENGINE": "1",
}


@dataclass(frozen=True)
class Server:
    sites: Callable[[], Sequence[Path]]
    """Makes its folders of packages, from the lowest layer up."""
    modules: str
    """Importing these once leaves the bytecode that spares each container a minute of compiling."""
    model: str
    """The script in models/ that writes /models/NAME."""
    commands: Mapping[str, str]
    entrypoint: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)


def _sglang_on_vllm(release: sglang.Release, lower: vllm.Release) -> list[Path]:
    packages = vllm.packages(lower)
    return [packages, sglang.libraries(release, packages), sglang.package(release)]


_VLLM = {"vllm": "vllm.entrypoints.cli.main:main"}
_SGLANG = {"sglang": "sglang.cli.main:main"}
SERVERS = {
    "vllm:0.19.0": Server(
        lambda: [vllm.packages(vllm.V0_19_0)],
        "vllm.entrypoints.cli.serve, vllm.v1.worker.cpu_worker, vllm.model_executor.models.gemma4_mm",
        "gemma4",
        _VLLM,
        ("vllm", "serve"),
    ),
    "sglang:0.5.10": Server(
        lambda: _sglang_on_vllm(sglang.V0_5_10, vllm.V0_19_0),
        "sglang.srt.entrypoints.http_server, sglang.srt.models.llama",
        "llama",
        _SGLANG,
    ),
    "sglang:0.5.11": Server(
        lambda: _sglang_on_vllm(sglang.V0_5_11, vllm.V0_19_0),
        "sglang.srt.entrypoints.http_server, sglang.srt.multimodal.processors.gemma4",
        "gemma4",
        _SGLANG,
    ),
    "vllm:0.7.3": Server(
        lambda: [vllm.packages(vllm.V0_7_3)],
        "vllm.entrypoints.cli.serve, vllm.worker.cpu_worker, vllm.model_executor.models.qwen2_vl",
        "qwen2_vl",
        _VLLM,
        ("vllm", "serve"),
        {"VLLM_CPU_OMP_THREADS_BIND": "all"},  # its word for `nobind`
    ),
    "sglang:0.4.9.post2": Server(
        lambda: _sglang_on_vllm(sglang.V0_4_9, vllm.V0_7_3_FOR_LLAMA4),
        "vllm, transformers.models.llama4.modeling_llama4",
        "llama4",
        {},
    ),
    "sglang:0.3.5": Server(
        lambda: [*_sglang_on_vllm(sglang.V0_3_5, vllm.V0_6_3), sglang.outlines_stand_in()],
        "vllm, transformers.models.qwen2_vl.modeling_qwen2_vl",
        "qwen2_vl",
        {},
    ),
}


def obstacle() -> str | None:
    """Why this machine cannot make the images, with the next step."""
    cpu = Path("/proc/cpuinfo")
    if (
        platform.machine() != "x86_64"
        or not cpu.exists()
        or not {"avx2", "f16c"} <= {*cpu.read_text().split()}
    ):
        return "vLLM's kernels are built for Linux on an x86-64 CPU with AVX2, and this machine is not one"
    programs = {
        "micromamba": "see mamba.readthedocs.io",
        "g++": "it is in g++",
        "lscpu": "it is in util-linux",
    }
    for program, where in programs.items():
        if not shutil.which(program):
            return f"{program} is not installed: {where}"
    return None if find_spec("uv") else "uv is not installed: it comes with imagepatch's `dev` extra"


def tag_of(name: str) -> str:
    return f"localhost/imagepatch-cpu-{name}"


def make_image(engine: docker.DockerClient, name: str) -> str:
    """Put one of `SERVERS` into the engine under `tag_of(name)`, and return a location for `--image`."""
    server = SERVERS[name]
    sites = server.sites()
    script = MODELS / f"{server.model}.py"

    def write_model(to: Path) -> None:
        python(script, to, sites=[*sites, MODELS], **VARIABLES)

    def import_modules(_: Path) -> None:
        python("-c", f"import {server.modules}", sites=sites, **VARIABLES)

    scripts = (script.read_text(), (MODELS / "byte_tokenizer.py").read_text())
    model = step(f"model-{server.model}", write_model, sites[0], scripts)
    step("bytecode", import_modules, sites, server.modules)
    layers = [
        assembly.system_layer(),
        assembly.folder_layer(torch_prefix(), PREFIX),
        *map(assembly.packages_layer, sites),
        assembly.commands_layer(server.commands),
        assembly.folder_layer(model, f"/models/{server.model}"),
    ]
    variables = {**VARIABLES, **server.variables}
    settings = {"Env": list(map("=".join, variables.items())), "Entrypoint": list(server.entrypoint) or None}
    config = assembly.config_of(layers, settings)
    assembly.load(engine, tag_of(name), config, layers)
    return assembly.layout(config, layers)
