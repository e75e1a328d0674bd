"""A run's report as an in-toto statement."""

from typing import Generic, TypeVar

from msgspec import Struct, field

from imagepatch.formats.report import Report

STATEMENT_MEDIA_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:imagepatch:report:v1"

Predicate = TypeVar("Predicate")


class AttestedReport(Report, kw_only=True):
    command: str = ""
    imagepatch: str = ""
    created: str = ""


class StatementSubject(Struct, kw_only=True):
    name: str = ""
    digest: dict[str, str] = {}


class Statement(Struct, Generic[Predicate], kw_only=True):
    type: str = field(name="_type")
    subject: list[StatementSubject]
    predicate_type: str = field(name="predicateType")
    predicate: Predicate
