"""A file is read a function at a time, which must give what one reading gives."""

from imagepatch.plan.history.changed_places import Fate, code_lines, fate_of_places

SOURCE = b'''class A:
    class B:
        def f(self):  # one
            s = """
    def g():
def h():
"""
    x = f(
1,)
def k(): pass
'''


def test_a_def_in_a_string_is_text_and_blocks_end_where_they_do():
    assert [" ".join(line[:-1]) for line in code_lines("m.py", SOURCE)] == [
        *("class A :", "<INDENT>", "class B :", "<INDENT>", "def f ( self ) :", "<INDENT>"),
        's = """\n    def g():\ndef h():\n"""',
        *("<DEDENT>", "<DEDENT>", "x = f ( 1 )", "<DEDENT>", "def k ( ) : pass"),
    ]


def test_line_ends_and_a_byte_order_mark_do_not_count():
    plain = b"def f():\n    a()\n\ndef g():\n    b()\n"
    assert code_lines("m.py", b"\xef\xbb\xbf" + plain.replace(b"\n", b"\r\n")) == code_lines("m.py", plain)


def test_a_fix_whose_text_stands_is_kept_only_where_that_is_the_whole_of_a_live_function():
    def fate(after, now):
        before = after.replace(b"    a()\n", b"    a()\n    b()\n")
        return fate_of_places("m.py", before, after, now, is_asked_for=True)

    fixed = b"x = 1\ndef f():\n    a()\ndef g():\n    c()\n"
    assert fate(fixed, fixed.replace(b"c()", b"d()")) is Fate.KEPT
    assert fate(fixed, fixed.replace(b"x = 1", b'"""') + b'"""\ndef f ():\n    a()\n    b()\n') is Fate.UNDONE
    moved = b"x = 1\ndef f(y=0):\n    a()\n    b()\ndef g():\n    c()\ndef f():\n    a()\n"
    assert fate(fixed, moved + b"def h(): pass\n") is Fate.UNDONE
    quoting = b'x = 1\ndef f():\n    a()\n    s = """\ndef g():"""\n'
    assert fate(quoting, quoting + b"    b()\n") is Fate.UNDONE
