"""`imagepatch cat`."""

import sys
from typing import Annotated

import typer

from imagepatch.cli import options
from imagepatch.cli.options import option


def command(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A path as `import` sees it, or an absolute path.")
    ],
    image: Annotated[str, option("--image", "LOCATION", "An image or pypi:NAME==VERSION.")],
    python: Annotated[
        str | None, option("--python", "EXE", "The interpreter, where the image has several.")
    ] = None,
    platform: options.Platform = options.DEFAULT_PLATFORM,
    insecure_registry: options.InsecureRegistries = None,
) -> None:
    """Print a file as the image's Python would see it.

    Piped or redirected, the bytes are exact. On a terminal, control characters are spelled out.

    \b
    Example:
      imagepatch cat --image pypi:transformers==5.5.0 transformers/image_processing_backends.py > edited.py
    """
    from imagepatch.cli.reporting import running

    with running() as progress:
        from imagepatch.cli.render.terminal import block, write
        from imagepatch.image import Stores
        from imagepatch.workflows.targets import open_target, read_serving_copy

        with Stores(progress, insecure_registry or ()) as stores:
            path, content = read_serving_copy(open_target(stores, image, platform), file, python)
        progress.note(path)
        if sys.stdout.isatty():
            write(block(content.decode(errors="backslashreplace")), sys.stdout)
        else:
            sys.stdout.buffer.write(content)
