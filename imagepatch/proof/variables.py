"""The caller's variables: expanded into settings on the way in, and masked in output on the way out."""

import base64
import json
import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from urllib.parse import quote, quote_plus

from imagepatch.recipe import READERS, Section, expand, read_setting

# Shorter values, such as a count of GPUs, are masked only where they stand alone.
SHORT_VALUE = 4
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")


class Variables:
    def __init__(self, environ: Mapping[str, str] = os.environ) -> None:
        self._environ = environ
        self._placeholders: dict[str, str] = {}

    def is_set(self, name: str) -> bool:
        return name in self._environ

    def read(
        self, section: Section, key: str, written: str, reader: Callable[[str], Any] | None = None
    ) -> Any:
        """Expand and read one text of a setting."""

        def value_of(name: str, has_default: bool) -> str:
            if not has_default and name not in self._environ:
                raise section.origin.error(
                    key,
                    f"`{key}` needs the variable {name}, which is not set",
                    f"Set it, or give a default with ${{{name}:-default}}. "
                    "`--verify static` leaves out the proofs that need it.",
                )
            value = self._environ.get(name, "")
            self._remember(name, value)
            return value

        text = read_setting(section, key, written, written, partial(expand, value_of=value_of))
        return read_setting(section, key, written, text, reader or READERS.get(key, str))

    def optional(self, section: Section, key: str) -> Any:
        written = getattr(section, key)
        return None if written is None else self.read(section, key, written)

    def _remember(self, name: str, value: str) -> None:
        import html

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
        known = {**self._placeholders, **{shown: shown for shown in self._placeholders.values()}}
        patterns = (
            re.escape(value) if len(value) >= SHORT_VALUE else rf"(?<![\w.]){re.escape(value)}(?!\w|\.\w)"
            for value in sorted(known, key=len, reverse=True)
        )
        return re.sub("|".join(patterns), lambda match: known[match[0]], text)

    def mask_unfinished(self, text: str) -> str:
        """Like `mask`, for text that is still being written: an end that could begin a secret is left off."""
        text = self.mask(text)
        starts = (value[:size] for value in self._placeholders for size in range(SHORT_VALUE, len(value)))
        return text.removesuffix(max(filter(text.endswith, starts), key=len, default=""))
