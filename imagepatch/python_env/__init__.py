"""Which copy of a file an interpreter imports, found without running anything."""

from imagepatch.python_env.bytecode import bytecode_of, stale_bytecode
from imagepatch.python_env.environment import Ambiguous, Environment, Found, Missing
from imagepatch.python_env.implied_changes import with_implied_changes
from imagepatch.python_env.imports.importer import module_name
from imagepatch.python_env.launch import Launch
from imagepatch.python_env.lookup import SITE_FOLDER_NAMES, find_named, is_folder
from imagepatch.python_env.metadata.distributions import COMMON_NAME, Distribution
from imagepatch.python_env.other_locations import other_copies
from imagepatch.python_env.wheels import fetch_wheels

__all__ = [
    "COMMON_NAME",
    "SITE_FOLDER_NAMES",
    "Ambiguous",
    "Distribution",
    "Environment",
    "Found",
    "Launch",
    "Missing",
    "bytecode_of",
    "fetch_wheels",
    "find_named",
    "is_folder",
    "module_name",
    "other_copies",
    "stale_bytecode",
    "with_implied_changes",
]
