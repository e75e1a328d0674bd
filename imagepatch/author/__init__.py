"""Writing a recipe from an edited file, a diff or a traceback, and carrying one to another base."""

from imagepatch.author.copies import draft_from_copies
from imagepatch.author.draft import Heading
from imagepatch.author.rebase.conflicts import ConflictFolder, State
from imagepatch.author.rebase.gathering import gather
from imagepatch.author.rebase.stack import rebase_folder
from imagepatch.author.rebase.trees import Tree
from imagepatch.author.request import Request

__all__ = [
    "ConflictFolder",
    "Heading",
    "Request",
    "State",
    "Tree",
    "draft_from_copies",
    "gather",
    "rebase_folder",
]
