"""The process in which a user's codemod runs: `python -m ... REQUEST ANSWER`, both JSON files."""

import json
import sys
import threading
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

import libcst

from imagepatch.rewrite.diff.lines import differences

# libcst recurses once or more for each operand and each `elif`, in Python and in its native parser.
STACK_BYTES = 512 << 20
RECURSION_LIMIT = 30_000


class Refusal(Exception):
    """Its arguments are the problem, worded to follow the codemod's name, and a hint."""


def load(code: bytes, filename: str, name: str) -> Any:
    module = sys.modules["user_codemod"] = ModuleType("user_codemod")
    module.__file__ = filename
    exec(compile(code, filename, "exec"), module.__dict__)
    return getattr(module, name)


def transform(codemod: Any, tree: libcst.Module, path: str) -> libcst.Module:
    # Importing libcst.codemod takes a second, and a subclass of its Codemod has done so already.
    framework = sys.modules.get("libcst.codemod")
    result: object
    if framework and isinstance(codemod, type) and issubclass(codemod, framework.Codemod):
        try:
            result = codemod(framework.CodemodContext(filename=path)).transform_module(tree)
        except framework.SkipFile:
            result = tree
    elif isinstance(codemod, type) and issubclass(codemod, libcst.CSTTransformer):
        result = libcst.MetadataWrapper(tree, unsafe_skip_copy=True).visit(codemod())
    else:
        raise Refusal("is not a codemod", "Derive the class from libcst's CSTTransformer or Codemod.")
    if not isinstance(result, libcst.Module):
        raise Refusal("did not return a module", "Return the updated node from `leave_Module`.")
    return result


def parse(source: bytes, problem: str, hint: str) -> libcst.Module:
    try:
        return libcst.parse_module(source)
    except (libcst.ParserSyntaxError, SyntaxError, UnicodeError, LookupError) as error:
        raise Refusal(f"{problem}: {' '.join(str(error).splitlines()[:2])}", hint) from None


def with_original_bytes(source: bytes, round_trip: bytes, output: bytes, path: str) -> bytes:
    """The codemod's changes alone. libcst makes a few of its own, as to `except E :` and form feeds."""
    base, original, changed = (content.splitlines(keepends=True) for content in (round_trip, source, output))
    changes = [(change, side) for side in (original, changed) for change in differences(base, side)]
    merged: list[bytes] = []
    copied = 0
    for change, side in sorted(changes, key=lambda pair: pair[0]):
        if change.old_start < copied:
            raise Refusal(
                f"changes line {change.old_start + 1} of {path}, whose layout libcst would alter as well",
                "Use a pattern edit or a diff for this place.",
            )
        merged += base[copied : change.old_start] + side[change.new_start : change.new_end]
        copied = change.old_end
    return b"".join(merged + base[copied:])


def rewrite(request: dict[str, str]) -> bytes:
    source, path = request["source"].encode("latin-1"), request["path"]
    codemod = load(request["code"].encode("latin-1"), request["filename"], request["name"])
    tree = parse(source, f"cannot run, as libcst does not parse {path}", "Use a `patch` or `text` edit.")
    round_trip, output = tree.bytes, transform(codemod, tree, path).bytes
    if output == round_trip:
        return source
    output = with_original_bytes(source, round_trip, output, path)
    tree = parse(output, f"leaves {path} as invalid Python", "Mend the codemod: libcst adds no parentheses.")
    if tree.bytes != transform(codemod, tree, path).bytes:
        raise Refusal("changes its own output again", "Make it leave code that has the new form alone.")
    return output


def answer(request: dict[str, str]) -> dict[str, str]:
    try:
        return {"output": rewrite(request).decode("latin-1")}
    except Refusal as refusal:
        problem, hint = refusal.args
    except RecursionError:
        problem = f"recursed too deeply in {request['path']}"
        hint = "Unless the codemod itself loops, the code nests too deeply for libcst: use a `patch` edit."
    except BaseException as error:
        own = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == request["filename"]
        ]
        problem = f"raised {type(error).__name__}" + (f" at its line {own[-1].lineno}" if own else "")
        problem, hint = f"{problem}: {error}".removesuffix(": "), "Mend the codemod."
    return {"problem": problem, "hint": hint}


def main(request_file: Path, answer_file: Path) -> None:
    request = json.loads(request_file.read_text())
    sys.setrecursionlimit(RECURSION_LIMIT)
    threading.stack_size(STACK_BYTES)
    thread = threading.Thread(target=lambda: answer_file.write_text(json.dumps(answer(request))))
    thread.start()
    thread.join()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
