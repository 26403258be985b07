"""Repairs for a statement that does not parse. One that parses is never given to these."""

import html
import re
from collections.abc import Callable

STRING_OR_COMMENT = r"""\#.*|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_INVISIBLE = "\u200b\u200c\u200d\u200e\u200f\u2060\ufeff\xad"
_SPACES = "\xa0\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u3000\u2028\u2029"
_PLAIN = {
    **dict.fromkeys(map(ord, _INVISIBLE), ""),
    **dict.fromkeys(map(ord, _SPACES), " "),
    **dict.fromkeys(map(ord, "\u2013\u2014\u2212"), "-"),
    **{ord(wide): chr(ord(wide) - 0xFEE0) for wide in "\uff08\uff09\uff0c\uff1a\uff1d"},
    ord("…"): "...",
}
_DOUBLE, _SINGLE = "\u201c\u201d\u201e", "\u2018\u2019\u201a"
_TYPOGRAPHY = re.compile(
    rf"""(?P<triple>[{_DOUBLE}"]{{3}}|[{_SINGLE}']{{3}})|(?P<kept>{STRING_OR_COMMENT})"""
    rf"""|[{_DOUBLE}"](?P<double>[^{_DOUBLE}"\n]*+)[{_DOUBLE}"]"""
    rf"""|[{_SINGLE}'](?P<single>[^{_SINGLE}'\n]*+)[{_SINGLE}']|[^\x00-\x7f]"""
)
_WRAPPING = re.compile(
    r"^([ \t]*+)`{1,2}+|(?<![`\s])\s*+`{1,2}+\s*+$|</?(?:br|p) ?/?>|\x1b\[[\d;]*m"
)
_MAX_LINE_CHARACTERS = 2000


def plain_typography(text: str) -> str:
    """Straight quotes and plain spaces, outside strings. No backticks around the line."""
    if len(text) > _MAX_LINE_CHARACTERS:
        return text
    text = _WRAPPING.sub(lambda match: match[1] or "", text)
    return text if text.isascii() else _TYPOGRAPHY.sub(_plain_token, text)


def _plain_token(match: re.Match[str]) -> str:
    if match["triple"]:
        return '"""' if match[0][0] in f'{_DOUBLE}"' else "'''"
    if match["double"] is not None:
        return '"' + match["double"].translate(dict.fromkeys(map(ord, _SINGLE), "'")) + '"'
    if match["single"] is not None:
        return f"'{match['single']}'"
    return match["kept"] or match[0].translate(_PLAIN)


def _outside_strings(pattern: str, replacement: str) -> Callable[[str], str]:
    either = re.compile(rf"(?P<kept>{STRING_OR_COMMENT})|{pattern}", re.MULTILINE)
    return lambda text: either.sub(lambda match: match["kept"] or match.expand(replacement), text)


def _whole(pattern: str, replacement: str) -> Callable[[str], str]:
    compiled = re.compile(pattern, re.DOTALL)
    return lambda text: compiled.sub(replacement, text, count=1)


_PRINT = re.compile(
    rf"""^((?:(?:if|for|else|elif)\b[^\n]*?: *)?)print(?:[ \t]++|(?=["']))(?:>> *([\w.]+), *)?"""
    rf"""((?:(?!\#)(?:{STRING_OR_COMMENT})|[^#]|\#[^\n]*+\n)*+)(\#.*)?$"""
)


def _print_function(text: str) -> str:
    if not (found := _PRINT.match(text)):
        return text
    before, stream, values, comment = found.groups()
    values = values.rstrip()
    values += ' end=" "' if values.endswith(",") else ""
    values += f", file={stream}" if stream else ""
    return f"{before}print({values})" + (f"  {comment}" if comment else "")


# Each is applied on top of those before it, until the statement parses.
REPAIRS: tuple[tuple[str, Callable[[str], str]], ...] = (
    ("Ran the statement without its `%time` magic.", _whole(r"^%time(?:it)? +(?:-\w ?\d+ +)*", "")),
    ("Decoded HTML entities.", lambda text: html.unescape(text) if ";" in text else text),
    ("Removed Markdown's backslashes.", _outside_strings(r"\\(?P<sign>[_*\[\]#<>])", r"\g<sign>")),
    ("Removed Markdown's emphasis.", _whole(r"^\*\*(.+)\*\*\s*$", r"\1")),
    ("Removed Markdown's emphasis.", _whole(r"^(.+[)\]])(?:_|\*{1,2})\s*$", r"\1")),
    (
        "Restored the underscores that Markdown had turned into bold text.",
        _outside_strings(r"(?<=[ .])\*\*(?P<name>[a-z]+)\*\*(?=[( ])", r"__\g<name>__"),
    ),
    (
        "Left out the words before the code.",
        _whole(r"^[A-Z][^\n:=(]{3,200}: *`?(?=(?:import|from|class|def) )", ""),
    ),
    (
        "Left out a remark beside the code.",
        _outside_strings(r"(?<=\S)\s++(?:<[-=]{2,}|<- |←|[-=]++> (?![\w.\[\], ]+:)).*$", ""),
    ),
    ("Wrote Python 2's `print` as a call.", _print_function),
    (
        "Wrote `async=` as `non_blocking=`, its name since torch 0.4.",
        _outside_strings(r"\basync(?= *=)", "non_blocking"),
    ),
    ("Wrote Python 2's `except` with `as`.", _whole(r"^(except [^:]+), *(\w+) *:", r"\1 as \2:")),
    ("Wrote Python 2's `raise` as a call.", _whole(r"^raise (\w+), *(.+)$", r"raise \1(\2)")),
    ("Wrote Python 2's `<>` as `!=`.", _outside_strings("<>", "!=")),
    ("Dropped Python 2's `L` from a number.", _outside_strings(r"\b(?P<n>\d++)L\b", r"\g<n>")),
    ("Left out a remark beside the code.", _outside_strings(r"(?<=\S)\s++//.*$", "")),
    (
        "Assumed that this stands for code that was left out.",
        _whole(r"^(?:[. ]{2,}|[<(\[]? ?\.{3,}[^=()]*[>)\]]?|<[a-z][a-z ]*>)$", "..."),
    ),
    (
        "Assumed that this stands for a value that was left out.",
        _whole(
            r"^([\w., ]++= *+)(?:\.{2,}[^\n]*|<[^<>\n]*>|[!%#?].*|[a-z]+(?: [a-z]+)+\W*|)$",
            r"\1...",
        ),
    ),
)
