"""The entry point."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from imagepatch import __version__

COMMANDS = (
    "build",
    "plan",
    "verify",
    "rollout",
    "audit",
    "diff",
    "test",
    "new",
    "rebase",
    "cat",
    "apply",
    "export",
    "recipes",
    "schema",
    "cache",
)

_HELP = """Patch the Python inside a pinned container image, add one small layer, and prove the fix.

\b
Examples:
  imagepatch plan --recipe gemma4.yaml
  imagepatch build --recipe gemma4.yaml --tag registry.example/sglang:fixed --push

\b
Exit codes:
  0  done, and every check that ran held
  1  a check said no
  2  the call or a recipe is wrong
  3  a registry, the engine, a GPU or the disk failed
"""


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"imagepatch {__version__}")
        raise typer.Exit


def _common_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    pass


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Left to itself, the parser takes the last of an option's values and drops the others in silence."""
        single = [p for p in self.params if isinstance(p, TyperOption) and not (p.multiple or p.is_flag)]
        for option in single:
            option.multiple = True
        parser = self.make_parser(ctx)
        for option in single:
            option.multiple = False
        given, strays, _ = parser.parse_args(list(args))
        flags = {flag for p in self.params for flag in p.opts}
        if strays and "--recipe" in flags and not (ctx.resilient_parsing or given.get("help")):
            is_image = ":" in strays[0] and "--image" in flags
            flag = "--image" if is_image else "--recipe"
            ctx.fail(f"`{strays[0]}` needs a flag before it, as in `{flag} {strays[0]}`.")
        for option in single:
            values = list(dict.fromkeys(given.get(option.name or "", ())))
            if len(values) > 1 and not ctx.resilient_parsing:
                ctx.fail(
                    f"{option.opts[0]} takes one value, and was given {' and '.join(map(repr, values))}."
                )
        return super().parse_args(ctx, args)


def make_app() -> typer.Typer:
    app = typer.Typer(
        help=_HELP,
        callback=_common_options,
        no_args_is_help=True,
        # Plain help: rich would double the time that it takes.
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in COMMANDS:
        command = import_module(f"imagepatch.cli.commands.{name}").command
        # Left to itself, the list of commands cuts each summary short at the terminal's width.
        app.command(name, cls=_Command, short_help=(command.__doc__ or "").partition("\n")[0])(command)
    return app


def main() -> None:
    # Collecting during the imports and again at exit costs a warm build a fifth of its time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # A supervisor may start it with a stream closed, which must not turn finished work into a failure.
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: PTH123, SIM115
    try:
        sys.exit(make_app()(prog_name="imagepatch", standalone_mode=False))
    except typer.TyperException as error:
        from imagepatch.cli.reporting import refuse_call

        refuse_call(error, sys.argv[1:])
