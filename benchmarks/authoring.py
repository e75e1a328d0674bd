"""How often `imagepatch new` finds structural edits for real changes: `python -m benchmarks.authoring`."""

import hashlib
import statistics
import time
import warnings
import zipfile
from collections import Counter

from imagepatch.errors import ImagepatchError
from tests.author.trees import SITE, drafted, image_of, planned, same_ast
from tests.hot_patches import test_hot_patches
from tests.support.wheels import wheel

RELEASES = [
    ("transformers==5.4.0", "transformers==5.5.0"),
    ("transformers==4.52.4", "transformers==4.53.0"),
    ("sglang==0.4.9.post3", "sglang==0.4.9.post4"),
    ("sglang==0.5.6.post2", "sglang==0.5.7"),
]
FILES_PER_PAIR = 25


def changed_files(old_release, new_release, count):
    """The Python files whose tree changed, by the SHA-256 of their path: a sample that nobody chose."""
    with zipfile.ZipFile(wheel(old_release)) as old, zipfile.ZipFile(wheel(new_release)) as new:
        names = [name for name in set(old.namelist()) & set(new.namelist()) if name.endswith(".py")]
        for name in sorted(names, key=lambda name: hashlib.sha256(name.encode()).digest()):
            if count and old.getinfo(name).CRC != new.getinfo(name).CRC:
                before, after = old.read(name), new.read(name)
                if not same_ast(before, after):
                    count -= 1
                    yield name, before, after


def hot_patches():
    """The changes that the recipes in tests/hot_patches make."""
    for name, (release, *_) in test_hot_patches.EXPECTED.items():
        report, before, after = test_hot_patches.planned(name, release)
        yield report.edits[0].file.partition("site-packages/")[2], before, after


def measure(name, before, after):
    """One change's kind of recipe, number of edits, CPU seconds, and whether it got an example."""
    files = image_of({name: before})
    started = time.process_time()
    try:
        draft = drafted(name, files, after)
    except ImagepatchError as error:
        print(f"  {name}: {error.message.splitlines()[0]}")
        return "refused", 0, time.process_time() - started, False
    seconds = time.process_time() - started
    for note in draft.notes:
        print(f"  {note}")
    result = planned(draft, files).changes[f"{SITE}/{name}"].content
    kind = "wrong" if not same_ast(result, after) else "diff" if draft.side_files else "structural"
    return kind, len(draft.edits), seconds, bool(draft.examples)


def report(title, changes):
    kinds, edits, seconds, examples = zip(*(measure(*change) for change in changes), strict=True)
    print(
        f"{title}: {dict(Counter(kinds))}, {sum(examples)} with an example; "
        f"edits: median {statistics.median(edits):g}, most {max(edits)}; "
        f"CPU seconds: median {statistics.median(seconds):.1f}, most {max(seconds):.1f}",
        flush=True,
    )


def main():
    warnings.simplefilter("ignore")
    report("hot patches", hot_patches())
    for old, new in RELEASES:
        report(f"{old} to {new}", changed_files(old, new, FILES_PER_PAIR))


if __name__ == "__main__":
    main()
