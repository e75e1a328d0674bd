"""Structural rewrites on every matching file of transformers 5.5.0, beside ast-grep.

    python -m benchmarks.rewrites [--every N] [--speed-only]

Each output is judged against an `ast` transformer that shares no code with either tool.
Times are CPU seconds, so that a busy machine changes them little.
"""

import argparse
import ast
import io
import multiprocessing
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tokenize
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from imagepatch.rewrite import Replace, Where, apply_edit, review
from tests.support.wheels import wheel_files

RELEASE = "transformers==5.5.0"
VERDICTS = ("right", "lost comments", "wrong", "uncompilable", "rightly refused", "refused")


@dataclass(frozen=True)
class Rewrite:
    pattern: str
    replacement: str
    word: bytes
    judge: Callable[[ast.Call], ast.expr | None]
    """What a call must become, or None if it is to stay."""


@dataclass(frozen=True)
class Goal:
    tree: str
    compiles: bool


def calls(node: ast.expr, name: str, arguments: int | None = None) -> bool:
    """Whether this calls `name`, or with a leading dot that method, with so many plain arguments."""
    if not isinstance(node, ast.Call):
        return False
    called = f".{getattr(node.func, 'attr', '')}" if name[0] == "." else ast.unparse(node.func)
    plain = not node.keywords and not any(isinstance(each, ast.Starred) for each in node.args)
    return called == name and (arguments is None or (plain and len(node.args) == arguments))


def method(owner: ast.expr, name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(owner, name, ast.Load()), list(arguments), [])


def receiver(call: ast.Call) -> ast.expr:
    assert isinstance(call.func, ast.Attribute)
    return call.func.value


def append_keyword(call: ast.Call) -> ast.expr | None:
    if not calls(call, "nn.Conv2d") or "device=None" in map(ast.unparse, call.keywords):
        return None
    return ast.Call(call.func, call.args, [*call.keywords, ast.keyword("device", ast.Constant(None))])


def remove_keyword(call: ast.Call) -> ast.expr | None:
    kept = [keyword for keyword in call.keywords if keyword.arg != "device"]
    return (
        ast.Call(call.func, call.args, kept) if calls(call, "torch.zeros") and kept != call.keywords else None
    )


def host_first(call: ast.Call) -> ast.expr | None:
    if not calls(call, ".numpy", 0) or calls(receiver(call), ".cpu", 0):
        return None
    return method(method(receiver(call), "cpu"), "numpy")


def to_operator(call: ast.Call) -> ast.expr | None:
    return ast.BinOp(call.args[0], ast.MatMult(), call.args[1]) if calls(call, "torch.bmm", 2) else None


def to_method(call: ast.Call) -> ast.expr | None:
    return method(call.args[0], "exp") if calls(call, "torch.exp", 1) else None


def rename_call(call: ast.Call) -> ast.expr | None:
    renamed = ast.Attribute(ast.Name("torch", ast.Load()), "contract", ast.Load())
    return ast.Call(renamed, call.args, call.keywords) if calls(call, "torch.einsum") else None


REWRITES = [
    Rewrite("nn.Conv2d($$$A)", "nn.Conv2d($$$A, device=None)", b"nn.Conv2d", append_keyword),
    Rewrite("torch.zeros($$$A, device=$D)", "torch.zeros($$$A)", b"torch.zeros", remove_keyword),
    Rewrite("$X.numpy()", "$X.cpu().numpy()", b".numpy", host_first),
    Rewrite("torch.bmm($A, $B)", "$A @ $B", b"torch.bmm", to_operator),
    Rewrite("torch.exp($X)", "$X.exp()", b"torch.exp", to_method),
    Rewrite("torch.einsum($$$A)", "torch.contract($$$A)", b"torch.einsum", rename_call),
]


def wanted(rewrite: Rewrite, content: bytes) -> Goal | None:
    changes = []

    class Judge(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.expr:
            self.generic_visit(node)
            changes.append(rewrite.judge(node))
            return changes[-1] or node

    tree: ast.Module = Judge().visit(ast.parse(content))
    return Goal(ast.dump(tree), compiles(tree)) if any(changes) else None


def compiles(code: bytes | ast.Module) -> bool:
    try:
        compile(code if isinstance(code, bytes) else ast.fix_missing_locations(code), "file", "exec")
    except SyntaxError:
        return False
    return True


@lru_cache(maxsize=2)
def comments(content: bytes) -> Counter[str]:
    tokens = tokenize.tokenize(io.BytesIO(content).readline)
    return Counter(token.string for token in tokens if token.type == tokenize.COMMENT)


def verdict(before: bytes, after: bytes | None, goal: Goal) -> str:
    if after is None:
        return "refused" if goal.compiles else "rightly refused"
    if not compiles(after):
        return "uncompilable"
    if ast.dump(ast.parse(after)) != goal.tree:
        return "wrong"
    return "right" if comments(after) == comments(before) else "lost comments"


def with_imagepatch(rewrite: Rewrite, files: dict[str, bytes]) -> tuple[dict[str, bytes | None], float]:
    outputs: dict[str, bytes | None] = {}
    start = time.process_time()
    for path, content in files.items():
        result = apply_edit(Replace(rewrite.pattern, rewrite.replacement, count="all"), content, path)
        is_sound = result.outcome.ok and not review(content, result.source, path).findings
        outputs[path] = result.source if is_sound else None
    return outputs, time.process_time() - start


def with_ast_grep(rewrite: Rewrite, files: dict[str, bytes]) -> tuple[dict[str, bytes | None], float]:
    program = shutil.which("ast-grep", path=Path(sys.executable).parent) or shutil.which("ast-grep")
    if not program:
        sys.exit("ast-grep is missing: pip install ast-grep-cli")
    with tempfile.TemporaryDirectory() as folder:
        copies = {path: Path(folder, f"{number}.py") for number, path in enumerate(files)}
        for path, content in files.items():
            copies[path].write_bytes(content)
        start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [
            program,
            "run",
            "-l",
            "python",
            "-p",
            rewrite.pattern,
            "-r",
            rewrite.replacement,
            "-U",
            folder,
        ]
        subprocess.run(command, capture_output=True, check=True)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start
        return {path: copy.read_bytes() for path, copy in copies.items()}, seconds


def compare(sources: dict[str, bytes], every: int) -> None:
    print(f"| rewrite | files | tool | {' | '.join(VERDICTS)} | CPU s |\n{'|---' * (len(VERDICTS) + 4)}|")
    for rewrite in REWRITES:
        candidates = [path for path, content in sorted(sources.items()) if rewrite.word in content][::every]
        goals = {path: goal for path in candidates if (goal := wanted(rewrite, sources[path]))}
        files = {path: sources[path] for path in goals}
        runs = {"imagepatch": with_imagepatch(rewrite, files), "ast-grep": with_ast_grep(rewrite, files)}
        counts: Counter[tuple[str, str]] = Counter()
        for path, content in files.items():
            judged = {
                after: verdict(content, after, goals[path])
                for after in {run[0][path] for run in runs.values()}
            }
            counts.update((tool, judged[outputs[path]]) for tool, (outputs, _) in runs.items())
        for tool, (_, seconds) in runs.items():
            row = " | ".join(str(counts[tool, name]) for name in VERDICTS)
            name = f"`{rewrite.pattern}` to `{rewrite.replacement}`"
            print(f"| {name} | {len(files)} | {tool} | {row} | {seconds:.1f} |", flush=True)


def in_a_fork(job: Callable[[], object]) -> float:
    """Its CPU seconds. What it remembers ends with its process."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    process = multiprocessing.get_context("fork").Process(target=job)
    process.start()
    process.join()
    assert process.exitcode == 0
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def one_edit(sources: dict[str, bytes]) -> None:
    path = "/transformers/modeling_utils.py"
    content = sources[path]
    edit = Replace(
        "self.tie_weights()", "self.tie_weights(None)", Where("PreTrainedModel.resize_token_embeddings")
    )

    unscoped = Replace(edit.pattern, edit.replacement, count="all")

    def apply(edit: Replace = edit) -> bytes:
        result = apply_edit(edit, content, path)
        assert result.outcome == "applied", result.finding
        return result.source

    apply_edit(Replace("a()", "b()"), b"a()", path)  # imports libcst
    jobs: dict[str, Callable[[], object]] = {
        "`ast.parse` and `compile`": lambda: compile(ast.parse(content), path, "exec"),
        "the edit, with its intended-tree and second-pass checks": apply,
        "the same, and the review of the file": lambda: review(content, apply(), path),
        "the edit without `in`, with its checks": lambda: apply(unscoped),
    }
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(15):
        for name, job in jobs.items():
            times[name].append(in_a_fork(job))
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    print(f"| {path[1:]}, {len(content.splitlines())} lines | CPU ms | ratio |\n|---|---|---|")
    for name, seconds in medians.items():
        print(f"| {name} | {seconds * 1000:.0f} | {seconds / next(iter(medians.values())):.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="take only every Nth file")
    parser.add_argument("--speed-only", action="store_true", help="time the one scoped edit, and stop")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    sources = {path: content for path, content in wheel_files(RELEASE, "").items() if path.endswith(".py")}
    one_edit(sources)
    if not options.speed_only:
        print()
        compare(sources, options.every)


if __name__ == "__main__":
    main()
