"""Calls to the scripts of in_container/, in the form that in_container/bootstrap.py reads."""

from functools import cache
from pathlib import Path
from typing import Any

CALL_SECONDS = 300


@cache
def source_of(script: str) -> str:
    return (Path(__file__).parent / "in_container" / f"{script}.py").read_text(encoding="utf-8")


def call_of(function: str, **arguments: Any) -> dict[str, Any]:
    """`function` is SCRIPT.NAME."""
    script, name = function.split(".")
    return {"script": f"<{script}>", "source": source_of(script), "function": name, "arguments": arguments}
