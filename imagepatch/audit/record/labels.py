"""Whether an image's labels and history agree with its record."""

from collections.abc import Iterator

from imagepatch.formats import RECORD_PATH, Check, Record, not_run, static_check
from imagepatch.image import ImageFiles
from imagepatch.support import Files, real_path

_LABELS = "the labels and history agree with the record"


def label_checks(files: ImageFiles, record: Record | None) -> Iterator[Check]:
    """Nothing for an image that shows no sign of a build."""
    image = files.image
    given = (image.config.get("config") or {}).get("Labels") or {}
    labels = {name: str(value) for name, value in given.items() if name.startswith("imagepatch.")}
    steps = sum(step.get("created_by") == "imagepatch build" for step in image.config.get("history") or ())
    builds = [number for number, build in enumerate(record.builds, 1) if build.base] if record else []
    is_labelled = "imagepatch.record" in labels
    if record is None or not builds:
        if is_labelled or steps:
            names = labels.get("imagepatch.recipes") or "unknown recipes"
            problem = f"the image was patched with {names}, and the record of that was removed"
            yield static_check(_LABELS, [problem])
    elif not is_labelled and not steps:
        yield not_run(_LABELS, "the image has neither, as when its files were copied from another")
    else:
        problems = list(_wrong_labels(labels, files, record, builds[-1]))
        if steps > len(builds):
            problems.append(f"the history has {steps} builds by imagepatch, and the record {len(builds)}")
        yield static_check(_LABELS, problems)


def _wrong_labels(labels: dict[str, str], files: Files, record: Record, count: int) -> Iterator[str]:
    """The labels are of the first `count` builds, since `apply` adds to a record and cannot set any."""
    labelled = Record(builds=record.builds[:count])
    content = files.read(real_path(files, RECORD_PATH)) if labelled == record else labelled.encode()
    for name, expected in labelled.labels(content).items():
        if labels.get(name, "") != expected:
            yield f"the label {name} is `{labels.get(name, '')}`, where the record gives `{expected}`"
