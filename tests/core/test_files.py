import pytest

from jaxleaf.core.errors import UserError
from jaxleaf.core.files import read_json, replacing, write_json, write_text
from jaxleaf.core.plurals import counted


def test_of_two_writers_only_the_one_whose_content_stays_succeeds(tmp_path):
    target = tmp_path / "a.csv"
    earlier = replacing(target)
    earlier.__enter__().write_text("earlier")
    with replacing(target) as draft:
        draft.write_text("later")
        with pytest.raises(UserError, match="Another process"):
            earlier.__exit__(None, None, None)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["later"]


def test_the_next_writer_clears_a_killed_ones_draft(tmp_path):
    killed = replacing(tmp_path / "a.csv")
    killed.__enter__().write_text("half")
    write_text(tmp_path / "a.csv", "whole")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_json_is_unicode_whatever_a_name_holds(tmp_path):
    write_json(file := tmp_path / "a.json", names := ["é", "\\\udcff.jpg"])
    assert "é" in file.read_text("utf-8")
    assert read_json(file) == names


def test_plurals():
    found = [counted(1, "class"), counted(3, "class"), counted(0, "group"), counted(1200, "photo")]
    assert found == ["1 class", "3 classes", "0 groups", "1,200 photos"]
