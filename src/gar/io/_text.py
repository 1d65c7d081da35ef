"""The limits on a file's size, and turning a text file into lines."""

import gzip
import io
import re
import unicodedata
import zlib
from itertools import islice

from gar._extras import require
from gar.errors import InputError

MAX_FILE_BYTES = 2**30
MAX_ROWS = 20_000_000
MAX_COLUMNS = 100_000
_BLOCK = 2**22

# Given a free choice, chardet takes a table with one Windows degree sign for Chinese.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def within_limit(path: str, amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise InputError(path, f"is past the limit of {limit:,} {what}", "split the file")


def read_lines(path: str, footer: int = 0) -> list[str]:
    """The lines of a text file, which may be compressed with gzip."""
    try:
        with (gzip.open if path.lower().endswith(".gz") else open)(path, "rb") as file:
            # In blocks, since one call would reserve as much memory as the limit allows.
            blocks = iter(lambda: file.read(_BLOCK), b"")
            content = b"".join(islice(blocks, MAX_FILE_BYTES // _BLOCK + 1))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(path, f"is truncated, damaged or not a gzip file: {error}") from None
    within_limit(path, len(content), MAX_FILE_BYTES, "bytes unpacked")
    within_limit(path, max(content.count(b"\n"), content.count(b"\r")), MAX_ROWS, "rows")
    chardet = require("chardet", extra="io")
    encoding = chardet.detect(content, include_encodings=_ENCODINGS)["encoding"]
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding or "utf-8").read()
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(path, "is damaged or not text", "save it as CSV in UTF-8")
    if re.match(r'[\s\[]*\{\s*"|\s*\[\s*\[|\s*\[\s*-?\d[^\]]*,', text[:1000]):
        raise InputError(path, "is JSON, which gar does not read", "save its samples as CSV")
    del content
    # An accented letter has two spellings, which must not make two labels.
    lines = re.findall(r".*\n|.+", unicodedata.normalize("NFC", text))
    return without_footer(path, lines, footer)


def without_footer(path: str, lines: list[str], footer: int) -> list[str]:
    """Drop the last `footer` lines that are not blank, and the blank ones around them."""
    while lines and (not (filled := lines[-1].strip(",;\t \n")) or footer):
        footer -= bool(filled)
        lines.pop()
    if not lines:
        raise InputError(path, "is empty")
    return lines
