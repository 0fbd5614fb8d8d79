"""Strips directories from the paths in a report, which may be shared with other people."""

import re

_DIRECTORY_PREFIX = re.compile(
    r"""
    (?<![\w/\\<.)%]) (?<!\w:(?=//))                     # not within a word, a tag or a URL
    (?: file:// | [A-Za-z]: | ~ | \.\. )? [/\\]+        # the root, a drive, ~ or ..
    (?: (?! \s | [^/\\]*\.[A-Za-z]\w*[,;.)'"]*\s )      # directories may contain spaces; a file name ends the path
        [^/\\:=<>"\n]* [^/\\:=<>"'(\s] [/\\]+ )+
    """,
    re.VERBOSE,
)


def strip_directories(text: str) -> str:
    """Return `text` with each absolute, home-relative or parent-relative path reduced to its last component."""

    def replace_prefix(match: re.Match[str]) -> str:
        has_file_name = re.match(r"""[^\s,;)'"]""", text[match.end() :])
        return "" if has_file_name else re.findall(r"[^/\\]+[/\\]", match[0])[-1]

    return _DIRECTORY_PREFIX.sub(replace_prefix, text)
