"""Which copy of a file an interpreter imports, found without running anything."""

from imagepatch.python_env.bytecode import bytecode_beside, bytecode_of, stale_bytecode, unchecked_bytecode_in
from imagepatch.python_env.entrypoint.shell_words import UNKNOWN
from imagepatch.python_env.environment import Ambiguous, Environment, Found, Missing
from imagepatch.python_env.glob_matches import matching_files
from imagepatch.python_env.implied_changes import with_implied_changes
from imagepatch.python_env.imports.importer import module_name
from imagepatch.python_env.inventory import (
    Package,
    already_changed,
    files_under,
    is_bytecode,
    take_inventory,
)
from imagepatch.python_env.launch import Launch
from imagepatch.python_env.lookup import (
    SITE_FOLDER_NAMES,
    entry_at,
    find_named,
    is_file,
    is_folder,
    is_free,
    resolved,
    site_folders,
)
from imagepatch.python_env.metadata.distributions import COMMON_NAME, Distribution, metadata_in, top_modules
from imagepatch.python_env.metadata.file_lists import listed_files, wheel_list
from imagepatch.python_env.metadata.scripts import is_launcher, without_shebang
from imagepatch.python_env.other_locations import other_copies
from imagepatch.python_env.pypi_location import fetch_wheels

__all__ = [
    "COMMON_NAME",
    "SITE_FOLDER_NAMES",
    "UNKNOWN",
    "Ambiguous",
    "Distribution",
    "Environment",
    "Found",
    "Launch",
    "Missing",
    "Package",
    "already_changed",
    "bytecode_beside",
    "bytecode_of",
    "entry_at",
    "fetch_wheels",
    "files_under",
    "find_named",
    "is_bytecode",
    "is_file",
    "is_folder",
    "is_free",
    "is_launcher",
    "listed_files",
    "matching_files",
    "metadata_in",
    "module_name",
    "other_copies",
    "resolved",
    "site_folders",
    "stale_bytecode",
    "take_inventory",
    "top_modules",
    "unchecked_bytecode_in",
    "wheel_list",
    "with_implied_changes",
    "without_shebang",
]
