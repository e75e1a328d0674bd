"""A file is read a function at a time, which must give what one reading gives."""

from imagepatch.plan.changed_places import code_lines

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
