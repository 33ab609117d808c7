import sys

import pytest

from debias_jax.data import sources
from debias_jax.errors import UserError
from debias_jax.storage.files import DataFile


def text_of(path, content, encoding=None):
    path.write_bytes(content)
    with DataFile.at(path, encoding=encoding).open_text() as stream:
        return stream.read()


@pytest.mark.parametrize("plain_rows", [20, 20_000])
@pytest.mark.parametrize(
    ("encoding", "review"),
    [
        ("cp1252", "Café; nice, really £5"),
        ("cp1252", "però è così"),
        ("cp1252", "naïve"),
        ("cp1252", "£5 at the CAFÉ»"),
        ("cp1250", "Świetna jakość, dobrze działa. Zły wybór"),
        ("cp1251", "Отличное качество, хорошо работает"),
        ("cp1254", "Çok güzel, kargo hızlı, teşekkürler değil"),
        ("shift_jis", "とても良い商品です。配送が遅い"),
        ("gbk", "质量很好，物流很快，非常满意"),
        ("euc_kr", "품질이 아주 좋아요 배송이 빨라요"),
        ("utf-16", "质量很好"),
        ("utf-16-le", "Zoë"),
        ("utf-16-be", "Zoë"),
    ],
)
def test_an_encoding_is_found_and_named(tmp_path, caplog, encoding, review, plain_rows):
    text = "review,rating\r\n" + "It is fine,good\r\n" * plain_rows + f"{review},bad\r\n"
    assert text_of(tmp_path / "file", text.encode(encoding)) == text
    assert "is read as" in caplog.text


@pytest.mark.parametrize(
    "text", ["", "BMI,x", "\x1b[1mbold\x1b[0m", "a\0b", '<meta charset="koi8-r">é']
)
def test_utf_8_is_never_taken_for_something_else(tmp_path, caplog, text):
    assert text_of(tmp_path / "file", text.encode()) == text
    assert not caplog.text


def test_a_named_encoding_overrules_the_guess(tmp_path):
    assert text_of(tmp_path / "file", "Größe".encode("cp850"), "cp850") == "Größe"
    with pytest.raises(UserError, match="not UTF-8"):
        text_of(tmp_path / "file", "Größe".encode("cp850"), "utf-8")


def test_our_own_records_and_published_files_need_no_guess(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "chardet", None)
    (tmp_path / "dev-v1.1.json").write_text('"Zoë"', "utf-8")
    assert DataFile(tmp_path / "dev-v1.1.json").read_json() == "Zoë"
    assert sources.locate("squad:dev", tmp_path).read_json() == "Zoë"
