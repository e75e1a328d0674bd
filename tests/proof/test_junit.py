from xml.etree import ElementTree

from imagepatch.formats.junit import write_junit
from imagepatch.formats.outcomes import Outcome
from imagepatch.formats.report import Check, ErrorReport, RecipeReport, Report, Result


def written(report, folder):
    write_junit(report, folder / "new/junit.xml")
    return ElementTree.parse(folder / "new/junit.xml").getroot()


def counts(element):
    return [int(element.get(name)) for name in ("tests", "failures", "errors", "skipped")]


def test_each_check_is_a_case_and_text_stays_text(tmp_path):
    checks = [
        Check("probe", "a", "fine", Result.PASSED),
        Check("smoke", "a", '<b> & "c"', Result.FAILED, "bad ]]>\n\x00\x1b\udc80 end", log="/logs/1.log"),
        Check("smoke", "b", "later", Result.NOT_RUN, "no GPU"),
    ]
    root = written(Report(recipes=[RecipeReport(name="a", outcome=Outcome.APPLIED)], checks=checks), tmp_path)
    assert [counts(element) for element in (root, *root)] == [[4, 1, 0, 1], [3, 1, 0, 0], [1, 0, 0, 1]]
    failed = root.find(".//testcase[failure]")
    assert failed.attrib == {"classname": "a.smoke", "name": '<b> & "c"'}
    assert failed[0].text == "bad ]]>\n\ufffd\ufffd\ufffd end\nFull log: /logs/1.log"
    assert root.find(".//skipped").get("message") == "no GPU"


def test_a_failed_run_is_never_green(tmp_path):
    stopped = written(Report(error=ErrorReport("no engine", "Start it.")), tmp_path)
    assert (counts(stopped), stopped.find(".//error").text) == ([1, 0, 1, 0], "no engine\nStart it.")
    drifted = written(Report(recipes=[RecipeReport(name="a", outcome=Outcome.DRIFTED)]), tmp_path)
    assert counts(drifted) == [1, 1, 0, 0]
