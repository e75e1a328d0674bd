"""Writing a recipe from an edited file, a diff or a traceback."""

from imagepatch.author.draft import Heading
from imagepatch.author.request import Request

__all__ = ["Heading", "Request"]
