"""A run's report as an in-toto statement."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct, field

from imagepatch.formats.report import Report, Result

STATEMENT_MEDIA_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:imagepatch:report:v1"


class AttestedReport(Report, kw_only=True):
    command: str = ""
    imagepatch: str = ""
    created: str = ""

    @property
    def has_passed(self) -> bool:
        return self.ok and not self.error and all(check.result is not Result.FAILED for check in self.checks)


class _Subject(Struct):
    name: str = ""
    digest: dict[str, str] = {}


class _Statement(Struct):
    type: str = field(name="_type")
    subject: list[_Subject]
    predicate_type: str = field(name="predicateType")
    predicate: msgspec.Raw


def encode_statement(report: AttestedReport, repository: str, digests: Iterable[str]) -> bytes:
    subjects = [_Subject(repository, {"sha256": digest.removeprefix("sha256:")}) for digest in digests]
    predicate = msgspec.Raw(msgspec.json.encode(report))
    return msgspec.json.encode(_Statement(STATEMENT_TYPE, subjects, PREDICATE_TYPE, predicate))


def decode_statement(content: bytes, digest: str) -> AttestedReport | None:
    """None for another program's statement."""
    statement = msgspec.json.decode(content, type=_Statement)
    if (statement.type, statement.predicate_type) != (STATEMENT_TYPE, PREDICATE_TYPE):
        return None
    if digest not in (f"sha256:{subject.digest.get('sha256')}" for subject in statement.subject):
        raise ValueError("it is about another image")
    return msgspec.json.decode(statement.predicate, type=AttestedReport)
