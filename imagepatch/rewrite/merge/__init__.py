"""Three-way merging: the changes that a fix made to one release's file, carried to another release's."""

from imagepatch.rewrite.merge.merger import MARKER, Merge, merge_files
from imagepatch.rewrite.merge.moves import Follower
from imagepatch.rewrite.merge.placing import Placed
from imagepatch.rewrite.merge.signs import differing_signs
from imagepatch.rewrite.merge.writing import Labels, marked

__all__ = ["MARKER", "Follower", "Labels", "Merge", "Placed", "differing_signs", "marked", "merge_files"]
