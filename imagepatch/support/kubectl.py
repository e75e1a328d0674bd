"""The user's own kubectl, which brings every cloud's login and the kubeconfig's rules."""

import json
import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from imagepatch.errors import SurroundingsError

ANSWER_SECONDS = 60
ROLE_HINT = "The manual's page on Kubernetes has the Role that imagepatch needs."
_ATTEMPTS = 3
_SILENCE = f"the cluster did not answer within {ANSWER_SECONDS} s"
_LOG_LINE = re.compile(r"[IWEF]\d{4} \d\d:\d\d:\d\d|Warning: ")


class KubectlError(SurroundingsError):
    def __init__(self, doing: str, said: str) -> None:
        lines = dict.fromkeys(said.splitlines())
        self.said = " ".join(line for line in lines if not _LOG_LINE.match(line)) or said.strip()
        self.is_denied = bool(re.search(r"(?i)forbidden|denied (the )?request", self.said))
        hint = "Check the connection to the cluster, and --kubeconfig, --context and --namespace."
        if self.is_denied:
            hint = ROLE_HINT if " cannot " in self.said else "Ask the cluster's administrator."
        super().__init__(f"kubectl cannot {doing}: {self.said}", hint)


@dataclass(frozen=True)
class Kubectl:
    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None

    def start(self, *words: str) -> subprocess.Popen[bytes]:
        """In a session of its own, so that Ctrl-C cannot cut a clean-up short."""
        flags = [f"--{name}={value}" for name, value in vars(self).items() if value is not None]
        pipe = subprocess.PIPE
        try:
            return subprocess.Popen(
                ["kubectl", *flags, *words], stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
            )
        except OSError as error:
            raise SurroundingsError(
                f"kubectl cannot be started: {error.strerror}", "`--on kubernetes` needs it on PATH."
            ) from None

    def run(self, doing: str, *words: str, document: object = None) -> bytes:
        with self.start(*words) as process:
            try:
                stdin = json.dumps(document).encode() if document else b""
                stdout, stderr = process.communicate(stdin, ANSWER_SECONDS)
            except subprocess.TimeoutExpired:
                raise KubectlError(doing, _SILENCE) from None
            finally:
                end_kubectl(process)
        if process.returncode:
            # `auth can-i` says no on stdout, where a failed `get` prints an empty list.
            said = stderr if words[0] == "get" else stderr + stdout
            raise KubectlError(doing, said.decode("utf-8", "replace"))
        return stdout

    def list(self, kinds: str, *selectors: str) -> list[Any]:
        """Asked again after a fault, as a wait of an hour should survive one."""
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                answer = self.run(f"list {kinds}", "get", kinds, *selectors, "--output=json")
                break
            except KubectlError as error:
                if error.is_denied or error.said == _SILENCE or attempt == _ATTEMPTS:
                    raise
                time.sleep(attempt)
        return list(json.loads(answer)["items"])


def end_kubectl(process: subprocess.Popen[bytes]) -> None:
    """With its children: a login plugin, or the real kubectl behind a wrapper."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
