"""`imagepatch new`."""

import sys
from pathlib import Path
from typing import Annotated

from imagepatch.cli import options
from imagepatch.cli.options import option


def command(
    image: Annotated[str, option("--image", "LOCATION", "An image or pypi:NAME==VERSION.")],
    file: Annotated[
        str | None,
        option("--file", "FILE", "The file in the image, as for `cat`. With --traceback, picks the frame."),
    ] = None,
    edited: Annotated[
        str | None, option("--edited", "PATH", "Your changed copy of --file; - for stdin.")
    ] = None,
    diff: Annotated[str | None, option("--diff", "PATH", "A unified diff; - for stdin.")] = None,
    traceback: Annotated[
        str | None, option("--traceback", "PATH", "A log with a traceback; - for stdin.")
    ] = None,
    only: Annotated[
        list[str] | None, option("--only", "GLOB", "Take only these files of --diff. Repeats.")
    ] = None,
    strip: Annotated[
        int | None,
        option("--strip", "N", "Folders to drop from the diff's paths. Default: found out.", min=0),
    ] = None,
    name: Annotated[
        str | None, option("--name", "NAME", "The recipe's name. Default: from the file's.")
    ] = None,
    summary: Annotated[str | None, option("--summary", "TEXT", "Why the fix is needed.")] = None,
    python: Annotated[
        str | None, option("--python", "EXE", "The interpreter, where the image has several.")
    ] = None,
    platform: options.Platform = options.DEFAULT_PLATFORM,
    insecure_registry: options.InsecureRegistries = None,
) -> None:
    """Write a recipe to stdout, from an edited file, a diff or a traceback.

    A recipe from a file or a diff is confirmed on the image first. A traceback gives a skeleton to fill in.

    \b
    Examples:
      imagepatch new --image IMAGE --file vllm/inputs/registry.py --edited registry.py > fix.yaml
      imagepatch new --image IMAGE --diff 42217.diff > fix.yaml
      docker logs server 2>&1 | imagepatch new --image IMAGE --traceback - > fix.yaml
    """
    from imagepatch.cli.reporting import running

    with running() as progress:
        from imagepatch.author import Heading, Request
        from imagepatch.image import Stores
        from imagepatch.support import write_file
        from imagepatch.workflows.targets import WHEELS_PREFIX, open_target

        request = Request(file, edited, diff, traceback, only or (), strip, name)
        with Stores(progress, insecure_registry or ()) as stores:
            target = open_target(stores, image, platform)
            heading = Heading(target.base.reference, name, summary, python)
            draft = request.draft(heading, target.files, target.launch, progress)
        for note in (line for each in draft.notes for line in each.split("\n")):
            progress.note(note)
        for side_name, content in draft.side_files.items():
            write_file(Path(side_name), content)
            progress.note(f"Wrote {side_name}. Keep it in the recipe's folder.")
        if not traceback:
            progress.note(
                f"Confirmed: the recipe's {len(draft.edits)} edit(s) reproduce the change on this image."
            )
        if image.startswith(WHEELS_PREFIX):
            progress.note(
                "It names wheels as its `image`. To build, put a pinned image there or pass --image."
            )
        sys.stdout.buffer.write(draft.text().encode())
        sys.stdout.buffer.flush()
