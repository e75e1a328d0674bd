"""The structure of a shell script. Words keep their quotes; `shell_words` expands them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

MAX_NESTING = 40
CLOSERS = {"(": ")", "{": "}", '"': '"', "`": "`"}
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)

_BLANK = re.compile(r"(?:[ \t\r]|\\\n)+|#[^\n]*")
_OPERATOR = re.compile(r"&&|\|\||;;&?|;&|\|&|[;|&()\n]")
_REDIRECTION = re.compile(r"(?:\d*(?:<<<|<<-?|>>|[<>]&|<>|>\||[<>](?!\())|&>>?)[ \t]*")
_CONDITION = re.compile(r"\[\[\s(.*?)\s\]\]", re.DOTALL)
_ENDS = {"then", "elif", "else", "fi", "do", "done", "esac", "}", ")", ";;", ";;&", ";&", ""}
_SEPARATORS = {"&&", "||", "|", "|&", ";", "&", "\n", "(", ")", ";;", ";;&", ";&", ""}


class UnreadableScriptError(Exception):
    """The script is wrong, or uses more of the language than is read here."""


class Simple(NamedTuple):
    words: list[str]


class Block(NamedTuple):
    commands: list["Command"]


class Subshell(NamedTuple):
    body: "Command"
    in_background: bool = False


class Not(NamedTuple):
    body: "Command"


class If(NamedTuple):
    """Also `a && b`, `a || b` and `while`, whose body is looked at once."""

    condition: "Command"
    then: "Command | None"
    otherwise: "Command | None"


class For(NamedTuple):
    name: str
    words: list[str]
    body: "Command"


class Case(NamedTuple):
    word: str
    branches: list[tuple[list[str], "Command"]]


class Function(NamedTuple):
    name: str
    body: "Command"


Command = Simple | Block | Subshell | Not | If | For | Case | Function


def parse(script: str) -> Command:
    parser = _Parser(script)
    block = parser.block()
    parser.expect("")
    return block


def end_of_group(text: str, start: int, depth: int = 0) -> int:
    """The index after the quote or bracket that closes the one at `start`."""
    opener = text[start]
    if depth > MAX_NESTING:
        raise UnreadableScriptError
    if opener == "'":
        if (end := text.find("'", start + 1)) < 0:
            raise UnreadableScriptError
        return end + 1
    nested = {'"': "`", "`": "", "{": "'\"`", "(": "'\"`("}[opener]
    at = start + 1
    while at < len(text):
        if text[at] == CLOSERS[opener]:
            return at + 1
        if opener != "`" and text.startswith(("$(", "${"), at):
            at = end_of_group(text, at + 1, depth + 1)
        elif text[at] in nested:
            at = end_of_group(text, at, depth + 1)
        else:
            at += 2 if text[at] == "\\" else 1
    raise UnreadableScriptError


def _end_of_word(text: str, start: int) -> int:
    at = start
    while at < len(text):
        character, previous = text[at], text[at - 1] if at > start else " "
        opens = (character == "(" and previous in "$=@!*?+<>") or (character == "{" and previous == "$")
        if opens or character in "'\"`" or (at == start and text.startswith("((", at)):
            at = end_of_group(text, at)
        elif character in " \t\r\n;|&()<>" and not text.startswith(("<(", ">("), at):
            break
        else:
            at += 2 if character == "\\" else 1
    return at


def _unary_test(condition: str) -> tuple[str, ...]:
    """The two words of a condition such as `-f PATH`. Any other may go either way, and needs none."""
    unary = re.fullmatch(r"(-\w)\s+(.+)", condition)
    return unary.groups() if unary and _end_of_word(unary[2], 0) == len(unary[2]) else ()


def tokens(text: str) -> Iterator[str]:
    """Words and operators, without comments, redirections and here-documents."""
    at = 0
    here_documents: list[str] = []
    while at < len(text):
        if found := _BLANK.match(text, at):
            at = found.end()
        elif found := _CONDITION.match(text, at):
            yield from ("[", *_unary_test(found[1].strip()), "]")
            at = found.end()
        elif found := _REDIRECTION.match(text, at):
            at = _end_of_word(text, found.end())
            if found[0].strip().lstrip("0123456789") in ("<<", "<<-"):
                here_documents.append(re.sub(r"['\"\\]", "", text[found.end() : at]))
        elif not text.startswith("((", at) and (found := _OPERATOR.match(text, at)):
            yield found[0]
            at = found.end()
            while here_documents and found[0] == "\n":
                end = re.compile(rf"^\t*{re.escape(here_documents.pop(0))}$", re.MULTILINE).search(text, at)
                at = end.end() if end else len(text)
        else:
            start, at = at, _end_of_word(text, at)
            yield text[start:at]


class _Parser:
    def __init__(self, script: str) -> None:
        self._pending = list(tokens(script))[::-1]
        self._depth = 0

    @property
    def _next(self) -> str:
        return self._pending[-1] if self._pending else ""

    def _take(self, *wanted: str) -> str:
        """The next token, if it is one of those wanted or none is named."""
        if self._pending and (not wanted or self._next in wanted):
            return self._pending.pop()
        return ""

    def expect(self, wanted: str) -> None:
        if self._take() != wanted:
            raise UnreadableScriptError

    def _skip_lines(self) -> None:
        while self._take("\n", ";"):
            pass

    def _words(self) -> list[str]:
        words = []
        while self._next not in _SEPARATORS:
            words.append(self._take())
        return words

    def block(self, closer: str | None = None) -> Command:
        commands: list[Command] = []
        self._skip_lines()
        while self._next not in _ENDS:
            command = self._chain()
            commands.append(Subshell(command, in_background=True) if self._take("&") else command)
            self._skip_lines()
        if closer:
            self.expect(closer)
        return Block(commands)

    def _chain(self) -> Command:
        command = self._pipeline()
        while operator := self._take("&&", "||"):
            following = self._pipeline()
            command = If(command, following, None) if operator == "&&" else If(command, None, following)
        return command

    def _pipeline(self) -> Command:
        self._skip_lines()
        negated = self._take("!")
        commands = [self._command()]
        while self._take("|", "|&"):
            commands.append(self._command())
        command = commands[0] if len(commands) == 1 else Block([Subshell(part) for part in commands])
        return Not(command) if negated else command

    def _command(self) -> Command:
        self._skip_lines()
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise UnreadableScriptError
        command = self._compound() or self._simple()
        self._depth -= 1
        return command

    def _compound(self) -> Command | None:
        match self._take("(", "{", "if", "while", "until", "for", "case"):
            case "(":
                return Subshell(self.block(")"))
            case "{":
                return self.block("}")
            case "if":
                return self._if()
            case "while" | "until":
                return If(Block([self.block("do"), Simple(["read"])]), self.block("done"), None)
            case "for":
                name = self._take()
                words = self._words() if self._take("in") else ['"$@"']
                self._skip_lines()
                self.expect("do")
                return For(name, words, self.block("done"))
            case "case":
                return self._case()
        return None

    def _simple(self) -> Command:
        if self._take("function"):
            name = self._take()
            if self._take("("):
                self.expect(")")
            return Function(name, self._command())
        words = self._words()
        if len(words) == 1 and self._take("("):
            self.expect(")")
            return Function(words[0], self._command())
        if not words:
            raise UnreadableScriptError
        return Simple(words)

    def _if(self) -> Command:
        branches = [(self.block("then"), self.block())]
        while self._take("elif"):
            branches.append((self.block("then"), self.block()))
        otherwise = self.block() if self._take("else") else Block([])
        self.expect("fi")
        for condition, then in reversed(branches):
            otherwise = If(condition, then, otherwise)
        return otherwise

    def _case(self) -> Command:
        word = self._take()
        self._skip_lines()
        self.expect("in")
        self._skip_lines()
        branches = []
        while not self._take("esac"):
            self._take("(")
            patterns = self._words()
            while self._take("|"):
                patterns += self._words()
            self.expect(")")
            branches.append((patterns, self.block()))
            self._take(";;", ";;&", ";&")
            self._skip_lines()
        return Case(word, branches)
