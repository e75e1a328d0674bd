"""Times `imagepatch build` beside docker, buildah and a crane script, and prints a Markdown table.

docs/internals/performance.md gives the method.
"""

import argparse
import compileall
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path

import pytest

from benchmarks import images
from benchmarks.link import Link
from benchmarks.measuring import disk_bytes, measure, median, served, settle
from benchmarks.tools import Fix, Tools
from tests.support.forwarding import Forwarder
from tests.support.programs import IMAGEPATCH, ROOT, run
from tests.support.python_images import SITE_PACKAGES
from tests.support.registry import running_registry

FOLDER = Path(os.environ.get("IMAGEPATCH_BENCH", Path.home() / ".cache/imagepatch-bench"))
QUICK_RUNS = 7
SLOW_RUNS = 3
MB = 1_000_000

# Rows that need the base out of the engine come before those that pull it.
ROWS = (
    "help",
    "cold",
    "memory",
    "restored",
    "other-file",
    "scale",
    "refusal",
    "crane",
    "link",
    "zstd",
    "large",
    "link-peers",
    "docker",
    "warm",
    "engine",
    "save",
    "buildah",
)
EXTRA_ROWS = ("crane-whole", "limit")


class Bench:
    """A method for each row, which yields (case, measured, target, whether it is met)."""

    def __init__(self, registry, tools, cleanup, is_small):
        self.registry, self.tools, self.cleanup, self.is_small = registry, tools, cleanup, is_small

    @cached_property
    def base(self):
        name = "small" if self.is_small else "reference"
        return images.pinned(self.registry, name, images.serving_layers, name, FOLDER / "downloads")

    @cached_property
    def layers(self):
        return _layers_of(self.base)

    @cached_property
    def link(self):
        """The same tools, a slow link away from the registry."""
        return Tools(
            self.registry, self.tools.scratch, self.cleanup.enter_context(Link(self.registry.host)).host
        )

    @cached_property
    def link_cold(self):
        """The seconds of a first build over the link, and the cache that it left."""
        settle(self.registry, self.layers)
        cache = self.tools.folder()
        return self.link.imagepatch(self._far(self.base), cache).seconds, cache

    @cached_property
    def second(self):
        """A recipe for a file that the first does not name, and the same change for the other tools."""
        file = "rich/console.py" if self.is_small else "torch/serialization.py"
        fix = Fix(f"{SITE_PACKAGES}/{file}", "s/^import os$/import os\\nimport graphlib/", "import graphlib")
        return self._recipe([{"file": file, "import": "import graphlib"}]), fix

    @cached_property
    def cold_runs(self):
        """The median run with an empty cache, the largest peak, and a cache that such a run left."""
        settle(self.registry, self.layers)
        caches = [self.tools.folder() for _ in range(SLOW_RUNS)]
        with served(self.registry, self.layers) as fetched:
            runs = [self.tools.imagepatch(self.base, cache) for cache in caches]
        assert fetched == {digest: SLOW_RUNS * size for digest, size in self.layers.items()}, (
            "not fetched once"
        )
        return median(runs), max(each.peak_bytes for each in runs), caches[0]

    @cached_property
    def docker_cold(self):
        """Leaves the base in the engine until the benchmark ends."""
        assert self.cold_runs, "imagepatch's cold runs must come first, as it would read from the engine"
        settle(self.registry, self.layers)
        self.cleanup.callback(subprocess.run, ["docker", "rmi", self.base], capture_output=True, check=False)
        measured = self.tools.docker(self.base, pull=True)
        os.sync()
        return measured

    def cache_copy(self):
        """As CI restores one: another path, and new times."""
        return shutil.copytree(
            self.cold_runs[2], self.tools.folder() / "cache", copy_function=shutil.copyfile
        )

    def row_help(self):
        seconds = median([measure([*IMAGEPATCH, "--help"]) for _ in range(QUICK_RUNS)]).seconds
        yield "`--help`", f"{seconds:.2f} s", "under 0.3 s", seconds < 0.3

    def row_cold(self):
        cold = self.cold_runs[0]
        size = f"{sum(self.layers.values()) / 1e9:.2f} GB in {len(self.layers)} layers"
        yield "empty cache", f"{cold.seconds:.1f} s ({cold.cpu_seconds:.1f} s of CPU) for {size}", "", None

    def row_memory(self):
        _, peak, cache = self.cold_runs
        yield "peak memory, empty cache", f"{peak / MB:.0f} MB", "under 300 MB", peak < 300 * MB
        size = disk_bytes(cache)
        share = size / sum(self.layers.values())
        yield "the cache on disk", f"{size / MB:.1f} MB, {share:.2%} of the image", "under 2%", share < 0.02

    def row_restored(self):
        caches = [self.cache_copy() for _ in range(SLOW_RUNS)]
        with served(self.registry, self.layers) as fetched:
            seconds = median([self.tools.imagepatch(self.base, cache) for cache in caches]).seconds
        figures = f"{seconds:.2f} s; {sum(fetched.values())} layer bytes"
        yield "restored cache, empty engine", figures, "no layer bytes", not fetched

    def row_other_file(self):
        """Each run has a copy of the cache that the first recipe left."""
        recipe, fix = self.second
        caches, warm = [self.cache_copy() for _ in range(2 * QUICK_RUNS)], self.cache_copy()
        self.tools.imagepatch(self.base, warm, recipe, fix=fix)
        os.sync()
        for peer, arguments in (
            ("the first recipe", {}),
            ("the same recipe", {"recipe": recipe, "fix": fix}),
        ):
            with served(self.registry, self.layers) as fetched:
                ours, repeat = _in_turns(
                    lambda: self.tools.imagepatch(self.base, caches.pop(), recipe, fix=fix),
                    partial(self.tools.imagepatch, self.base, warm, **arguments),
                )
            figures = f"{_versus(ours, repeat)}; {sum(fetched.values())} layer bytes"
            is_met = ours <= 1.2 * repeat and not fetched
            yield (
                f"a file never asked for, against a repeat of {peer}",
                figures,
                "1.2 times the time; none",
                is_met,
            )

    def row_link(self):
        yield self._against_download("the reference image", self.base, self.link_cold[0])

    def row_zstd(self):
        yield from self._variant("zstd", "zstd layers", images.zstd_layers)

    def row_large(self):
        yield from self._variant("large", "one layer", images.one_large_layer, 2e8 if self.is_small else 8e9)

    def row_link_peers(self):
        base, (cold, cache), (recipe, fix) = self._far(self.base), self.link_cold, self.second
        with served(self.registry, self.layers) as fetched:
            again = self.link.imagepatch(base, cache, recipe, fix=fix).seconds
        assert not fetched, "the second recipe fetched layers"
        theirs = self.link.crane(base, stop_early=True).seconds
        yield "link, empty cache, against crane stopping early", _versus(cold, theirs), "", None
        theirs = self.link.crane(base, stop_early=True, fix=fix).seconds
        yield "link, a second recipe, against crane", _versus(again, theirs), "", None
        try:
            theirs = self.link.docker(base, pull=True).seconds
            yield "link, empty cache, against an empty docker", _versus(cold, theirs), "", None
            theirs = self.link.docker(base, fix=fix).seconds
            yield "link, a second recipe, against docker with the base", _versus(again, theirs), "", None
        finally:
            subprocess.run(["docker", "rmi", base], capture_output=True, check=False)

    def row_refusal(self):
        base = images.pinned(self.registry, "entries_layers-5100000", images.entries_layers, 5_100_000)
        environment = {**os.environ, "IMAGEPATCH_CACHE": str(self.tools.folder())}
        refused = measure([*IMAGEPATCH, "cat", "--image", base, "served/part_0.py"], exits=3, env=environment)
        assert "over the limit of 5,000,000 entries" in refused.output, refused.output
        figures = f"{refused.seconds:.1f} s; {refused.peak_bytes / MB:.0f} MB"
        yield "refusing 5.1 million entries", figures, "under 15 s", refused.seconds < 15

    def row_scale(self):
        megabytes, entries = (50, 5_000) if self.is_small else (300, 70_000)
        yield self._tenfold("MB", megabytes, lambda n: self._synthetic(images.bytes_layers, n))
        yield self._tenfold("entries", entries, lambda n: self._synthetic(images.entries_layers, n))
        yield self._tenfold("edits", 50, lambda n: self._synthetic(images.entries_layers, 100, edit_count=n))

    def row_limit(self):
        cache = self.tools.folder()
        for case in ("empty", "warm"):
            each = self._synthetic(images.entries_layers, 4_990_000, cache=cache)
            figures = f"{each.seconds:.1f} s; {each.peak_bytes / MB:.0f} MB"
            yield f"5 million entries, {case} cache", figures, "under 500 MB", each.peak_bytes < 500 * MB

    def row_crane(self):
        settle(self.registry, self.layers)
        ours, theirs = _in_turns(
            lambda: self.tools.imagepatch(self.base, self.tools.folder()),
            lambda: self.tools.crane(self.base, stop_early=True),
            SLOW_RUNS,
        )
        yield "empty cache, against crane stopping early", _versus(ours, theirs), "no slower", ours <= theirs

    def row_crane_whole(self):
        theirs = self.tools.crane(self.base, stop_early=False).seconds
        yield (
            "empty cache, against crane reading it all",
            _versus(self.cold_runs[0].seconds, theirs),
            "",
            None,
        )

    def row_docker(self):
        ours, theirs = self.cold_runs[0].seconds, self.docker_cold.seconds
        yield (
            "empty cache, against an empty docker",
            _versus(ours, theirs),
            "7 times as fast",
            theirs >= 7 * ours,
        )

    def row_warm(self):
        cache = self.cache_copy()
        assert self.docker_cold
        with served(self.registry, self.layers) as fetched:
            ours, theirs = _in_turns(
                lambda: self.tools.imagepatch(self.base, cache), lambda: self.tools.docker(self.base)
            )
        figures = f"{_versus(ours, theirs)}; {len(fetched)} base layers fetched"
        is_met = ours <= 1.25 * theirs and not fetched
        yield "warm cache, against docker with the base", figures, "1.25 times the time; none", is_met

    def row_engine(self):
        assert self.docker_cold
        cache, tag = self.tools.folder(), self.tools.target()

        def load(env=None):
            measured = self.tools.imagepatch(self.base, cache, load_as=tag, env=env)
            run("docker", "rmi", tag)
            return measured

        first = load()
        figures = f"{first.seconds:.1f} s; {first.peak_bytes / MB:.0f} MB"
        yield "base in the engine and a registry, result loaded, empty cache", figures, "", None
        ours, theirs = _in_turns(load, lambda: self.tools.docker(self.base, push=False))
        address = run("docker", "context", "inspect", "--format", "{{.Endpoints.docker.Host}}").strip()
        with Forwarder(address.removeprefix("unix://")) as relay:
            load({"DOCKER_HOST": f"tcp://127.0.0.1:{relay.port}"})
        figures = f"{_versus(ours, theirs)}; {len(relay.sent) / MB:.2f} MB sent"
        is_met = ours <= 2 * theirs and len(relay.sent) < MB
        yield "the same again, against `docker build`", figures, "twice the time; no base layer sent", is_met

    def row_save(self):
        """A label makes an image that no registry has. Each pass has the engine to itself."""
        assert self.docker_cold
        local, tag = self.tools.target(), self.tools.target()
        dockerfile, classic = f"FROM {self.base}\nLABEL local=yes\n", {**os.environ, "DOCKER_BUILDKIT": "0"}
        run("docker", "build", "-t", local, "-", input=dockerfile, env=classic)
        self.cleanup.callback(subprocess.run, ["docker", "rmi", local], capture_output=True, check=False)
        os.sync()
        bare = measure(f"docker save {local} > {os.devnull}").seconds
        for case, image in (("only in the engine", local), ("in the engine, with a digest", self.base)):
            os.sync()
            ours = self.tools.imagepatch(f"docker-daemon:{image}", self.tools.folder(), load_as=tag)
            run("docker", "rmi", tag)
            figures = f"{_versus(ours.seconds, bare)}; {ours.peak_bytes / MB:.0f} MB"
            case = f"base {case}, empty cache, against `docker save`"
            yield case, figures, "1.1 times the time", ours.seconds <= 1.1 * bare

    def row_buildah(self):
        cache = self.cache_copy()
        settle(self.registry, self.layers)
        with self.tools.buildah(self.base) as build:
            cold = _versus(self.cold_runs[0].seconds, build().seconds)
            yield "empty cache, against an empty buildah", cold, "", None
            os.sync()
            warm = _in_turns(lambda: self.tools.imagepatch(self.base, cache), build, SLOW_RUNS)
            yield "warm cache, against buildah with the base", _versus(*warm), "", None

    def _far(self, base):
        return base.replace(self.registry.host, self.link.host)

    def _variant(self, suffix, case, make_layers, *arguments):
        """Of the reference image's own layers."""
        name = f"{'small' if self.is_small else 'reference'}-{suffix}"
        blobs = list(map(self.registry.blob_path, self.layers))
        base = images.pinned(self.registry, name, make_layers, blobs, *arguments)
        layers, cache = _layers_of(base), self.tools.folder()
        settle(self.registry, layers)
        ours = self.link.imagepatch(self._far(base), cache)
        yield self._against_download(f"{case}, {sum(layers.values()) / 1e9:.1f} GB", base, ours.seconds)
        figures = f"{ours.peak_bytes / MB:.0f} MB resident; {disk_bytes(cache) / MB:.1f} MB of cache"
        is_met = ours.peak_bytes < 300 * MB and disk_bytes(cache) < 0.02 * sum(layers.values())
        yield "the same run", figures, "under 300 MB; under 2%", is_met

    def _against_download(self, case, base, ours):
        bare = self.link.download(base, _layers_of(base)).seconds
        case = f"link, {case}, empty cache, against the bare download"
        return case, _versus(ours, bare), "1.1 times the time", ours <= 1.1 * bare

    def _recipe(self, edits):
        path = self.tools.folder() / "bench.yaml"
        path.write_text(json.dumps({"name": "bench", "edits": edits}))
        return path

    def _synthetic(self, make_layers, amount, edit_count=1, cache=None):
        base = images.pinned(self.registry, f"{make_layers.__name__}-{amount}", make_layers, amount)
        places = (divmod(number, images.MODULE_COUNT) for number in range(edit_count))
        fix = {"replace": "x.numpy()", "with": "x.cpu().numpy()"}
        edits = [{"file": f"served/part_{part}.py", "in": f"step_{step}", **fix} for step, part in places]
        return self.tools.imagepatch(base, cache or self.tools.folder(), self._recipe(edits))

    def _tenfold(self, unit, amount, build):
        once, tenfold = (median([build(each) for _ in range(SLOW_RUNS)]) for each in (amount, 10 * amount))
        figures = f"{once.seconds:.1f} s, then {tenfold.seconds:.1f} s and {tenfold.peak_bytes / MB:.0f} MB"
        is_met = tenfold.seconds <= 10 * once.seconds and tenfold.peak_bytes < 500 * MB
        return f"{amount:,} then {10 * amount:,} {unit}", figures, "ten times the time; under 500 MB", is_met


def _layers_of(image):
    return {layer["digest"]: layer["size"] for layer in json.loads(run("crane", "manifest", image))["layers"]}


def _in_turns(ours, theirs, count=QUICK_RUNS):
    """The median seconds of each."""
    pairs = [(ours(), theirs()) for _ in range(count)]
    return [median(runs).seconds for runs in zip(*pairs, strict=True)]


def _versus(ours, theirs):
    digits = 1 if ours > 5 else 2
    ratio = f"{theirs / ours:.1f} times as fast" if ours < theirs else f"{ours / theirs:.2f} times the time"
    return f"{ours:.{digits}f} s against {theirs:.{digits}f} s: {ratio}"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.build", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"default: {' '.join(ROWS)}; also: {' '.join(EXTRA_ROWS)}")
    parser.add_argument("--small", action="store_true", help="small images, to try the benchmark itself")
    arguments = parser.parse_args()
    known = (*EXTRA_ROWS, *ROWS)
    if unknown := set(arguments.rows) - set(known):
        parser.error(f"no such row: {', '.join(unknown)}")
    compileall.compile_dir(ROOT / "imagepatch", quiet=1)  # as installing it would
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as cleanup:
        registry = cleanup.enter_context(running_registry(FOLDER))
        cleanup.callback(shutil.rmtree, registry.storage / "docker/registry/v2/repositories/out", True)
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=FOLDER)))
        bench = Bench(registry, Tools(registry, scratch), cleanup, arguments.small)
        print(f"{os.cpu_count()} cores, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}")
        print("\n| case | measured | target, at worst | met |\n|---|---|---|---|")
        for row in (row for row in known if row in (arguments.rows or ROWS)):
            for *cells, is_met in getattr(bench, "row_" + row.replace("-", "_"))():
                print(
                    "|",
                    " | ".join([*cells, {True: "yes", False: "**no**", None: ""}[is_met]]),
                    "|",
                    flush=True,
                )


if __name__ == "__main__":
    try:
        main()
    except pytest.skip.Exception as missing:  # how the shared test code says that a program is not installed
        sys.exit(f"{missing}. Install it, or name only the rows that do without it.")
