"""One entry of a layer's tar, as listings hold it. Names stay bytes, since they need not be UTF-8."""

import msgspec

from imagepatch.support import Entry, Kind

FILE, FOLDER, SYMLINK, OTHER, HARD_LINK, IMPLICIT_FOLDER = range(6)
FOLDER_TYPES = (FOLDER, IMPLICIT_FOLDER)

WHITEOUT = b".wh."
OPAQUE = b".wh..wh..opq"

_KINDS = (Kind.FILE, Kind.FOLDER, Kind.SYMLINK, Kind.OTHER, Kind.FILE, Kind.FOLDER)


class Member(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    key: bytes
    """Folder, NUL, name: sorted by it, a folder's children stand together. The root folder is empty."""
    type: int
    offset: int = 0
    """Where its first header starts in the tar."""
    mode: int = 0o755
    uid: int = 0
    gid: int = 0
    mtime: int = 0
    size: int = 0
    sha256: bytes = b""
    """Of a file that is neither empty nor too large to read."""
    head: bytes = b""
    """The start of such a file, unless the cache keeps it whole."""
    link: bytes = b""
    """A symlink's text, or the key of a hard link's target."""
    xattrs: tuple[tuple[bytes, bytes], ...] = ()
    content_layer: int | None = None
    """Set when a hard link has been resolved to a file of some layer."""

    @property
    def path(self) -> str:
        return decode_name(self.key.replace(b"\0", b"/"))

    @property
    def digest(self) -> str:
        return "sha256:" + self.sha256.hex()

    def entry(self) -> Entry:
        target = decode_name(self.link) if self.type == SYMLINK else ""
        xattrs = tuple((decode_name(name), value) for name, value in self.xattrs) if self.xattrs else ()
        kind = _KINDS[self.type]
        return Entry(kind, self.mode, self.uid, self.gid, self.size, self.mtime, target, xattrs, self.head)


def key_of(path: bytes) -> bytes:
    """The key of an absolute path."""
    folder, _, name = path.rpartition(b"/")
    return folder + b"\0" + name


def decode_name(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


def encode_name(name: str) -> bytes:
    try:
        return name.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:  # JSON can spell surrogates that no file name has
        return name.encode("utf-8", "surrogatepass")
