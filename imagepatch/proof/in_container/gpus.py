"""Count the GPUs that this container can use. An engine may ignore a request for them without a word."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

DEVICE_FILES = ("nvidia[0-9]*", "dri/renderD*", "accel/accel*", "accel[0-9]*", "neuron[0-9]*", "dxg")


def count_gpus() -> dict[str, Any]:
    files = max(len(list(Path("/dev").glob(pattern))) for pattern in DEVICE_FILES)
    try:
        import ctypes

        driver = ctypes.CDLL("libcuda.so.1")
    except (ImportError, OSError):
        detail = f"it has {files} GPU device files and no CUDA driver library"
        # NVIDIA's device plugin names the GPUs that it granted, for a runtime that may not be in use.
        is_granted = os.environ.get("NVIDIA_VISIBLE_DEVICES", "") not in ("", "all", "none", "void")
        return {"count": files, "detail": detail, "has_no_sign": not (files or is_granted)}
    count = ctypes.c_int()
    error = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    if error:
        return {"count": 0, "detail": f"the CUDA driver fails to start, with error {error}"}
    # CUDA_VISIBLE_DEVICES may hide some from CUDA, and one card may be split into several.
    return {"count": max(files, count.value), "detail": f"CUDA sees {count.value}"}
