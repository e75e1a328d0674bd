"""The caller's variables: expanded into settings on the way in, and masked in output on the way out."""

import base64
import html
import json
import os
import re
from collections.abc import Mapping
from itertools import pairwise
from urllib.parse import quote, quote_plus

from imagepatch.recipe import SettingReader

# A shorter secret is masked only where it stands alone.
SHORT_VALUE = 3
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_SECRET_NAME = re.compile(
    r"(?i)(token|key|pass|pwd?|pin|otp|pat)(?![a-z])|secret|pass[cpw]|auth|cred|cookie|bearer|session"
)
# Counts, ports, sizes, durations, fractions, lists of GPUs, and the words that switches take.
_PLAIN_VALUE = re.compile(
    r"(?i).{0,2}|(\d{1,5}(\.\d{1,3})?(ms|[smh]|[kmgt]i?b?)?)|\d{1,2}(,\d{1,2})+"
    r"|true|false|yes|off|all|none|auto|host|cpu|cuda|debug|info|warning|error"
)
_NAMED_PART = re.compile(r"""(?<![\w-])([\w-]+)["' =:]+(?=([^\s"',&-][^\s"',&]*))""")
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/@]+)@")


def _secrets_within(value: str) -> list[str]:
    """A server that is given `--api-key K`, `Bearer K` or a URL with a password may log that part alone."""
    named = [part for name, part in _NAMED_PART.findall(value) if _SECRET_NAME.search(name)]
    return [part for part in named + _URL_PASSWORD.findall(value) if not _PLAIN_VALUE.fullmatch(part)]


def _is_plain_use(name: str, place: str) -> bool:
    """Judged by its name, what it sets, the word that it is in and the one before, and a URL's `@`."""
    words = ["", *place.split()]
    near = [f"{before} {word}" for before, word in pairwise(words) if f"${{{name}" in word]
    return not any(
        _SECRET_NAME.search(text) or "}@" in text for text in [name, place.partition(" ")[0], *near]
    )


class Variables(SettingReader):
    is_run = True

    def __init__(self, environ: Mapping[str, str] = os.environ) -> None:
        self._environ = environ
        self._placeholders: dict[str, str] = {}

    def value_of(self, name: str, place: str) -> str | None:
        value = self._environ.get(name)
        self.learn(name, value or "", place)
        return value

    def learn(self, name: str, value: str, place: str = "") -> None:
        """A value is a secret unless it looks like a plain setting, and so do its name and its place."""
        if value and not (_PLAIN_VALUE.fullmatch(value) and _is_plain_use(name, place)):
            for secret in (value, *_secrets_within(value)):
                self.remember(name, secret)

    def is_secret(self, name: str, value: str) -> bool:
        """Whether a variable's value must not be stored, wherever it came from."""
        is_named_so = _SECRET_NAME.search(name) and not _PLAIN_VALUE.fullmatch(value)
        return bool(is_named_so or _secrets_within(value) or self.mask(value) != value)

    def remember(self, name: str, value: str) -> None:
        raw = os.fsencode(value)
        spellings = {
            value,
            value.strip(),
            repr(value)[1:-1],
            quote(raw),
            quote(raw, safe=""),
            quote_plus(raw),
            repr(raw)[2:-1],
            html.escape(value),
            html.escape(value, quote=False),
        }
        spellings |= {json.dumps(value, ensure_ascii=escape)[1:-1] for escape in (True, False)}
        if len(value) >= SHORT_VALUE:
            spellings.add(base64.b64encode(raw).decode().rstrip("="))
            spellings |= {line.strip() for line in value.splitlines() if len(line.strip()) >= SHORT_VALUE}
        for spelling in filter(str.strip, spellings):
            self._placeholders[spelling] = f"${{{name}}}"

    def mask(self, text: str) -> str:
        """Captured text with ${NAME} for each value that was used. Mask first, and only then shorten."""
        text = _TERMINAL_CODES.sub("", text)
        if not self._placeholders:
            return text
        known = dict(self._placeholders)
        known |= {shown: shown for shown in known.values()}
        patterns = (
            re.escape(value) if len(value) >= SHORT_VALUE else rf"(?<![\w.]){re.escape(value)}(?!\w|\.\w)"
            for value in sorted(known, key=len, reverse=True)
        )
        return re.sub("|".join(patterns), lambda match: known[match[0]], text)

    def mask_unfinished(self, text: str) -> str:
        """Like `mask`, for text that is still being written: an end that could begin a secret is left off."""
        text = self.mask(text)
        known = list(self._placeholders)  # Another thread may add to it.
        starts = (value[:size] for value in known for size in range(SHORT_VALUE, len(value)))
        return text.removesuffix(max(filter(text.endswith, starts), key=len, default=""))
