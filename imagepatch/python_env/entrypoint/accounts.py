"""The user that a container runs as."""

from typing import NamedTuple

from imagepatch.python_env.lookup import entry_at, resolved, text_of
from imagepatch.support import Files, parents


class Account(NamedTuple):
    uid: int | None
    """None for a name that /etc/passwd lacks."""
    home: str

    def can_enter(self, files: Files, folder: str) -> bool:
        """False only when it is certain: any group may be added when the container starts."""
        real = resolved(files, folder)
        if not self.uid or not real:
            return True
        entries = (entry_at(files, path) for path in (real, *parents(real)))
        return not any(entry and entry.uid != self.uid and entry.mode & 0o111 == 0o100 for entry in entries)


def account_of(files: Files, user: str) -> Account:
    """For a USER such as `app`, `1000` or `app:staff`. Engines give an unlisted one `/` as its home."""
    name = user.partition(":")[0] or "0"
    for line in text_of(files, "/etc/passwd").splitlines():
        row = line.split(":")
        if len(row) >= 6 and name in (row[0], row[2]):
            return Account(_number(row[2]), row[5] or "/")
    return Account(0, "/root") if name in ("0", "root") else Account(_number(name), "/")


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) <= 10 else None
