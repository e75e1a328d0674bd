"""Results are worked out once, within a bound in bytes."""

from imagepatch.rewrite import memory


def test_what_was_asked_for_longest_ago_goes_when_the_bytes_run_out(monkeypatch):
    monkeypatch.setattr(memory, "MOST_BYTES", 500_000)
    asked = []

    @memory.Memory()
    def first_byte(content):
        asked.append(content[:1])

    for letter in b"abacab":
        first_byte(bytes([letter]) * 100_000)
    assert asked == [b"a", b"b", b"c", b"b"]
