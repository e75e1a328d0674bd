"""Run imagepatch from the action's inputs, then write the job summary and the outputs."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

# GitHub drops a job summary of over 1 MiB.
MAX_SUMMARY_CHARACTERS = 200_000

_PLAN = ("recipes", "image", "from", "move", "platform", "insecure-registry", "junit")
_PUSH = (*_PLAN, "tags", "to", "write", "verify", "attest", "must-run")
# `plan` and `test` pass over the rest, so that one step can plan on a pull request and build on a push.
INPUTS = {"build": _PUSH, "rollout": _PUSH, "plan": _PLAN, "test": ("junit",)}
FLAGS = {"recipes": "recipe", "tags": "tag"}
SWITCHES = ("write", "attest", "must-run")


def lines_of(name: str) -> list[str]:
    text = os.environ.get(f"INPUT_{name.upper().replace('-', '_')}", "")
    return [line.strip() for line in text.splitlines() if line.strip()]


def one_of(name: str, *choices: str) -> str:
    value = " ".join(lines_of(name)).lower() or choices[0]
    if value not in choices:
        print(f"The input `{name}` must be one of {', '.join(choices)}.", file=sys.stderr)
        sys.exit(2)
    return value


def arguments_of(command: str) -> list[str]:
    """Each value is one word joined to its flag, so that none can become a flag or reach a shell."""
    arguments = [command, "--json", *["--push"] * (command == "build"), *lines_of("flags")]
    for name in INPUTS[command]:
        if name in SWITCHES:
            arguments += [f"--{name}"] * (one_of(name, "false", "true") == "true")
        else:
            arguments += [f"--{FLAGS.get(name, name)}={line}" for line in lines_of(name)]
    return [*arguments, "--", *lines_of("recipes")] if command == "test" else arguments


def outputs_of(report: dict) -> dict[str, str]:
    if image := report.get("image"):
        return {"digest": image["digest"], "image": image["pinned"][0]}
    if "unneeded" in report:
        is_changed = any(row["action"] == "update" for row in report["images"])
        outputs = {"changed": json.dumps(is_changed), "unneeded": " ".join(report["unneeded"])}
        return outputs | {"complete": json.dumps(report["complete"])}
    return {}


def job_summary(heading: str, log: str) -> str:
    """The closing summary in a fence longer than any run of backticks in it, so that it stays text."""
    shown = log[-MAX_SUMMARY_CHARACTERS:]
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", shown)), default=0))
    return f"### {heading}\n\n{fence}text\n{shown}\n{fence}\n"


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


def show(line: bytes) -> None:
    with suppress(OSError):
        os.write(sys.stderr.fileno(), line)


def main() -> int:
    name = one_of("command", *INPUTS)
    command = [sys.executable, "-I", "-m", "imagepatch", *arguments_of(name)]
    path = Path(tempfile.mkdtemp(dir=os.environ["RUNNER_TEMP"]), "report.json")
    # What cannot be written must show now, since nothing may fail the step once a tag has moved.
    append("GITHUB_OUTPUT", f"report={path}\n")
    log = []
    with (
        path.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE) as build,
    ):
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: build.send_signal(number))
        for line in build.stderr:
            log.append(line.decode(errors="replace"))
            show(line)
    ending = "failed" if build.returncode else "published" if name == "build" else "ok"
    try:
        if build.returncode == 0:
            outputs = outputs_of(json.loads(path.read_text()))
            append("GITHUB_OUTPUT", "".join(f"{key}={value}\n" for key, value in outputs.items()))
            if outputs.get("complete") == "false":
                ending = "incomplete"
                show(b"::warning::Some services must be changed by hand. The summary says how.\n")
        append("GITHUB_STEP_SUMMARY", job_summary(f"imagepatch {name}: {ending}", "".join(log)))
    except (OSError, ValueError) as error:
        show(f"::warning::The step's outputs or its summary could not be written: {error!a}\n".encode())
    return build.returncode


if __name__ == "__main__":
    sys.exit(main())
