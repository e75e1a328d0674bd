"""Plumbing that knows nothing of images or Python: file trees, atomic writes, progress and signals."""

from imagepatch.support.bundled_files import bundled
from imagepatch.support.expansion import Dialect, Unresolved, Unset, expand
from imagepatch.support.files import (
    MAX_FILE_BYTES,
    MAX_SYMLINKS,
    Change,
    Changes,
    Entry,
    Files,
    Kind,
    Overlay,
    SymlinkLoopError,
    content_at,
    kind_of,
    parents,
    read_if_file,
    real_path,
    sha256,
    sha256_or_none,
    too_large,
)
from imagepatch.support.folder_files import FolderFiles
from imagepatch.support.memory_files import ImpliedFolders, MemoryFiles
from imagepatch.support.progress import SILENT, Progress, Task
from imagepatch.support.signals import signals_put_off
from imagepatch.support.staging import (
    STAGE_PREFIX,
    check_file_writable,
    check_writable,
    disk_errors,
    locked,
    opened_folder,
    replacing,
    staged_file,
    staging_folder,
    synced,
    write_file,
)
from imagepatch.support.threads import ahead, every, in_parallel
from imagepatch.support.transaction import Transaction

__all__ = [
    "MAX_FILE_BYTES",
    "MAX_SYMLINKS",
    "SILENT",
    "STAGE_PREFIX",
    "Change",
    "Changes",
    "Dialect",
    "Entry",
    "Files",
    "FolderFiles",
    "ImpliedFolders",
    "Kind",
    "MemoryFiles",
    "Overlay",
    "Progress",
    "SymlinkLoopError",
    "Task",
    "Transaction",
    "Unresolved",
    "Unset",
    "ahead",
    "bundled",
    "check_file_writable",
    "check_writable",
    "content_at",
    "disk_errors",
    "every",
    "expand",
    "in_parallel",
    "kind_of",
    "locked",
    "opened_folder",
    "parents",
    "read_if_file",
    "real_path",
    "replacing",
    "sha256",
    "sha256_or_none",
    "signals_put_off",
    "staged_file",
    "staging_folder",
    "synced",
    "too_large",
    "write_file",
]
