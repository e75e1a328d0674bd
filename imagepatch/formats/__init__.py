"""What imagepatch writes for others to read: the record, reports, JUnit and in-toto."""

from imagepatch.formats.audit_report import Attestation, AuditReport, AuditRow, not_run, static_check
from imagepatch.formats.cyclonedx import as_cyclonedx
from imagepatch.formats.diffs import diff_of, file_diffs, quoted_path, without_modes
from imagepatch.formats.in_toto import (
    PREDICATE_TYPE,
    STATEMENT_MEDIA_TYPE,
    AttestedReport,
    decode_statement,
    encode_statement,
)
from imagepatch.formats.junit import write_junit
from imagepatch.formats.outcomes import Excerpt, Outcome
from imagepatch.formats.record import (
    RECORD_PATH,
    Allowed,
    Record,
    RecordedBase,
    RecordedBuild,
    RecordedFile,
    RecordedRecipe,
    UnusableRecordError,
    read_record,
)
from imagepatch.formats.report import (
    REPORT_FORMAT,
    BaseReport,
    Check,
    EditReport,
    ErrorReport,
    ImageReport,
    ImagesReport,
    RecipeReport,
    Report,
    Result,
)

__all__ = [
    "PREDICATE_TYPE",
    "RECORD_PATH",
    "REPORT_FORMAT",
    "STATEMENT_MEDIA_TYPE",
    "Allowed",
    "Attestation",
    "AttestedReport",
    "AuditReport",
    "AuditRow",
    "BaseReport",
    "Check",
    "EditReport",
    "ErrorReport",
    "Excerpt",
    "ImageReport",
    "ImagesReport",
    "Outcome",
    "RecipeReport",
    "Record",
    "RecordedBase",
    "RecordedBuild",
    "RecordedFile",
    "RecordedRecipe",
    "Report",
    "Result",
    "UnusableRecordError",
    "as_cyclonedx",
    "decode_statement",
    "diff_of",
    "encode_statement",
    "file_diffs",
    "not_run",
    "quoted_path",
    "read_record",
    "static_check",
    "without_modes",
    "write_junit",
]
