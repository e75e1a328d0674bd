"""Attaching a run's report to the image that it is about."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from msgspec import structs

from imagepatch import __version__
from imagepatch.formats import (
    PREDICATE_TYPE,
    STATEMENT_MEDIA_TYPE,
    AttestedReport,
    ImageReport,
    Report,
    encode_statement,
)
from imagepatch.image import Descriptor, Image, Reference, Stores, attach


def attest(
    stores: Stores,
    command: str,
    report: Report,
    images: Sequence[Image],
    names: Iterable[Reference],
    root: Descriptor,
) -> None:
    """For a run that has passed. `root` is the one image or an index; `images` are those that were checked.

    Each image gets the statement too, so that a deployment may pin either digest, and so that a platform of
    the index that was not checked has none.
    """
    subjects = dict.fromkeys([root, *(image.descriptor for image in images)])
    for name in {name.full_name: name for name in names}.values():
        predicate = AttestedReport(
            ok=True,
            base=report.base,
            image=ImageReport([f"{name.name}@{root.digest}"], root.digest),
            recipes=report.recipes,
            checks=[structs.replace(check, log=None) for check in report.checks],
            command=command,
            imagepatch=__version__,
            created=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        )
        payload = encode_statement(predicate, name.full_name, (each.digest for each in subjects))
        annotations = {
            "in-toto.io/predicate-type": PREDICATE_TYPE,
            "org.opencontainers.image.created": predicate.created,
        }
        repository = stores.registries.repository(name)
        for subject in subjects:
            digest = attach(repository, subject, STATEMENT_MEDIA_TYPE, payload, annotations)
            stores.progress.note(f"attached an unsigned attestation: {name.name}@{digest}")
