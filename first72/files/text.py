"""Decompresses and decodes input files within the size limits."""

import bz2
import codecs
import gzip
import logging
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, Any, TextIO

lazy from charset_normalizer import from_bytes

from first72 import limits
from first72.errors import InputError

BLOCK_BYTES = 2**20
RATIO_EXEMPT_BYTES = 2**25
DECOMPRESSORS: frozendict[bytes, Any] = frozendict({b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open})
WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
UNICODE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
CODE_PAGES = [f"cp{number}" for number in (1252, 1250, 1251, 1253, 1254, 1255, 1256, 1257, 874, 932, 949, 950)]
CANDIDATE_ENCODINGS = [*UNICODE_ENCODINGS, *CODE_PAGES, "gb18030", "mac_roman"]
UTF8 = "utf-8-sig"
_encoding_override: ContextVar[str | None] = ContextVar("encoding", default=None)
logger = logging.getLogger("first72")


def read_first_bytes(path: Path, byte_count: int) -> bytes:
    """Return the first `byte_count` bytes of `path`."""
    with path.open("rb") as file:
        return file.read(byte_count)


def check_size(path: str | Path, size_bytes: int, max_bytes: int, compressed_bytes: int | None = None) -> None:
    """Raise InputError if `size_bytes` exceeds `max_bytes`, or is too large a multiple of `compressed_bytes`."""
    if size_bytes > max_bytes:
        raise InputError(f"{path} is too large: the limit for this kind of file is {max_bytes / 2**30:g} GB, unpacked.")
    if compressed_bytes is not None and size_bytes > max(
        RATIO_EXEMPT_BYTES, compressed_bytes * limits.MAX_UNPACK_RATIO
    ):
        raise InputError(f"{path} unpacks to over {limits.MAX_UNPACK_RATIO} times its size, which exceeds the limit.")


@contextmanager
def decompress_file(
    path: str | Path, member_pattern: str = "*task_run*", max_bytes: int | None = None
) -> Iterator[Path]:
    """Yield `path` or, if it is gzip, bzip2, xz or ZIP, a decompressed temporary copy of at most `max_bytes`.

    The glob `member_pattern` selects among several members of a ZIP archive.
    """
    file, max_bytes = Path(path).expanduser(), max_bytes or limits.MAX_FILE_BYTES
    if not file.is_file():
        raise InputError(f"{path}: {'is not a file' if file.exists() else 'no such file'}.")
    check_size(path, file.stat().st_size, max_bytes)
    with file.open("rb") as raw, ExitStack() as stack:
        try:
            if content := _open_compressed_stream(path, raw, member_pattern):
                file = Path(stack.enter_context(TemporaryDirectory(prefix="first72-")), "unpacked")
                with content, file.open("wb") as copy:
                    while copy.write(content.read(BLOCK_BYTES)):
                        check_size(path, copy.tell(), max_bytes, raw.tell())
        except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} cannot be unpacked, and may be corrupt or truncated: {error}.") from None
        yield file


def _open_compressed_stream(path: str | Path, raw: IO[bytes], member_pattern: str) -> IO[bytes] | None:
    """Return a decompressing stream over `raw`, the open `path`, or None if it is uncompressed or a workbook."""

    def filter_names(*patterns: str) -> list[str]:
        return [name for name in names if any(PurePosixPath(name.lower()).match(pattern) for pattern in patterns)]

    magic = raw.read(6)
    raw.seek(0)
    if not magic.startswith(b"PK\x03\x04"):
        signature = next(filter(magic.startswith, DECOMPRESSORS), None)
        return DECOMPRESSORS[signature](raw) if signature else None
    archive = zipfile.ZipFile(raw)
    names = [name for name in archive.namelist() if not name.endswith("/")]
    if WORKBOOK_MEMBERS.intersection(names):
        return None
    names = sorted(set(names) - set(filter_names(".*", "readme*", "licen[cs]e*", "*_info_only.*"))) or names
    if len(names := filter_names(member_pattern) or names) != 1:
        raise InputError(f"{path} holds {len(names)} files ({', '.join(names[:8])}). Unzip it and name one of them.")
    return archive.open(names[0])


@contextmanager
def assumed_encoding(name: str | None) -> Iterator[None]:
    """Decode text that is not UTF-8 with a given encoding inside the block.

    Args:
        name: A codec name such as "cp1250", or None to detect the encoding.

    Raises:
        InputError: `name` is not a text encoding.
    """
    try:
        "".encode(name or UTF8)
    except LookupError:
        raise InputError(f"Unknown encoding '{name}'. Name one such as cp1250, cp1251, gb18030 or utf-16.") from None
    with _encoding_override.set(name):
        yield


def _detect_encoding(file: Path, path: str | Path) -> str:
    """Return the encoding of `file`: UTF-8 if valid, else the override, else a detected one. Errors name `path`."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    with file.open("rb") as raw, suppress(UnicodeDecodeError):
        while b"\0" not in (block := raw.read(BLOCK_BYTES)):
            decoder.decode(block, final=not block)
            if not block:
                return UTF8
    if override := _encoding_override.get():
        return override
    if b"\0" not in block:
        # charset_normalizer samples its input, and misses a few non-ASCII names in a mostly numeric file.
        non_ascii_lines = [line for line in block.splitlines() if not line.isascii()]
        if sum(line.decode(errors="ignore").encode() == line for line in non_ascii_lines) > len(non_ascii_lines) / 10:
            raise InputError(f"{path} mixes text encodings, so equal ids would not match. Save it as UTF-8.")
        block = b"\n".join(non_ascii_lines)
    matches = from_bytes(block, cp_isolation=CANDIDATE_ENCODINGS, preemptive_behaviour=False)
    # Break ties in favour of cp1252, the most common code page; charset_normalizer would select cp1250.
    cp1252_matches = [match for match in matches if "cp1252" in match.could_be_from_charset]
    if (best := matches.best()) is None or "\0" in str(best):
        raise InputError(f"{path} is not text in a known encoding, or holds NUL bytes. Save it as UTF-8.")
    return "cp1252" if cp1252_matches and cp1252_matches[0].chaos <= best.chaos else best.encoding


@contextmanager
def open_text(file: Path, path: str | Path) -> Iterator[TextIO]:
    """Yield the decompressed `file` as a text stream in its detected encoding. Messages name `path`."""
    if (encoding := _detect_encoding(file, path)) != UTF8:
        logger.info(f"{path} is read as {encoding}. If its names look wrong, pass --encoding.")
    try:
        with file.open(encoding=encoding) as text:
            yield text
    except UnicodeError:
        raise InputError(f"{path} is not {encoding} throughout. Save it as UTF-8, or pass --encoding.") from None


def read_text(path: str | Path, member_pattern: str = "*") -> str:
    """Return the decompressed, decoded text of `path`. `member_pattern` selects a member of a ZIP archive."""
    with decompress_file(path, member_pattern, limits.MAX_DOCUMENT_BYTES) as file, open_text(file, path) as text:
        return text.read()
