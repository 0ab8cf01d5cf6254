import bz2
import gzip
import lzma
import os
import zlib

import pytest

from spanbert_lite import InputError
from spanbert_lite.formats.files import BadJsonError, CutShortError, parse_json, read_lines

LINES = [f"Ferry {number} leaves Ærø at {number * 7919 % 2400}." for number in range(5000)]
TEXT = "\n".join(LINES)


def texts(path):
    return [text for _, text in read_lines(path)]


@pytest.mark.parametrize("name", ["file.txt", "file.gz"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_compression_is_known_by_content_and_not_by_name(tmp_path, name, compress):
    (tmp_path / name).write_bytes(compress(TEXT.encode()))
    assert texts(tmp_path / name) == LINES


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_every_unicode_encoding_is_read(tmp_path, encoding, mark):
    (tmp_path / "file").write_bytes((mark + TEXT).encode(encoding))
    assert texts(tmp_path / "file") == LINES


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("good", [0, 1, 4321])
def test_a_bad_byte_is_reported_with_its_line(tmp_path, good, newline, compress):
    start = "".join(line + newline for line in LINES[:good]).encode()
    (tmp_path / "file").write_bytes(compress(start + "A café.\nMore.".encode("cp1252")))
    with pytest.raises(InputError, match=f"file, line {good + 1}: is not UTF-8"):
        texts(tmp_path / "file")


@pytest.mark.parametrize(
    "content", [b"%PDF-1.7\n1 0 obj", b"{\\rtf1\\ansi Hi}", b"PK\x03\x04\x14\0\0", b"\x89PNG\r\n"]
)
def test_a_file_that_is_not_text_is_refused(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=r"line 1: .*extract its text"):
        texts(tmp_path / "file")


def test_a_nul_character_is_named(tmp_path):
    (tmp_path / "file").write_bytes(b"Fine.\nPadded.\0\n")
    with pytest.raises(InputError, match="line 2: has a NUL"):
        texts(tmp_path / "file")


def test_a_cut_gzip_file_gives_its_lines_up_to_the_cut(tmp_path):
    content = gzip.compress(TEXT.encode())[:-500]
    (tmp_path / "file").write_bytes(content)
    complete = zlib.decompressobj(wbits=31).decompress(content).count(b"\n")
    found = []
    with pytest.raises(CutShortError) as error:
        for _, text in read_lines(tmp_path / "file"):
            found.append(text)
    assert found == LINES[: error.value.line - 1] and len(found) > 0.9 * complete


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_damage_inside_a_compressed_file_is_our_own_error(tmp_path, compress):
    content = compress(TEXT.encode())
    (tmp_path / "file").write_bytes(content[:30] + b"\xff" * 50 + content[80:])
    with pytest.raises(InputError, match=r"file, line \d+: "):
        texts(tmp_path / "file")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs /dev/fd")
def test_a_pipe_loses_none_of_its_first_bytes(tmp_path):
    reading, writing = os.pipe()
    os.write(writing, b"One.\nTwo.\n")
    os.close(writing)
    assert texts(tmp_path / f"/dev/fd/{reading}") == ["One.", "Two."]
    os.close(reading)


@pytest.mark.parametrize("text", ["[" * 10**6, "1" * 10**5], ids=["deep", "long number"])
def test_json_beyond_the_parsers_limits_is_our_own_error(text):
    with pytest.raises(BadJsonError, match="nested too deeply, or a number"):
        parse_json(text)
