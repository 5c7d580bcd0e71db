"""Bytes to text, however a file was saved."""

import codecs

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tuner.doors.template.catalog import load_kernel
from tuner.runtime.values import read_values
from tuner.text import decode

SAVINGS = {"utf-8": b"", "utf-8 ": codecs.BOM_UTF8, "utf-16-le": codecs.BOM_UTF16_LE, "utf-16-be": codecs.BOM_UTF16_BE}


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")), st.sampled_from(list(SAVINGS)))
@example("§", "utf-8")
@example("# coding: cp1252\né", "utf-8")
@example("+/v8 is how UTF-7 would begin", "utf-8")
@example("\u201c", "utf-16-le")
def test_unicode_is_never_taken_for_anything_else(text, saving):
    assert decode(SAVINGS[saving] + text.encode(saving.strip())) == text


@pytest.mark.parametrize("text", ["é", "// 5 µs ± 1, “größer” für 3 €", "x = 1  # °"])
def test_windows_1252(text):
    assert decode(text.encode("cp1252")) == text


def test_a_comment_in_another_encoding_leaves_the_code_readable():
    assert decode("int a;  // 配列の先頭。\nint b;".encode("shift_jis")).splitlines()[1] == "int b;"


@pytest.mark.parametrize("key", [b"\xff\xfe" + bytes(range(14)), b"0123456789abcd\xa0\xa0", b"\x81" * 16, bytes(16)])
def test_a_key_file_that_is_no_text_stays_raw(tmp_path, key):
    (tmp_path / "key").write_bytes(key)
    assert read_values(load_kernel("aes128-ctr"), {"key": "@key"}) == {"key": key}
