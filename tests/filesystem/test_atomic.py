import pytest

from gbm_cds.filesystem.atomic import write_atomically


def test_the_old_content_remains_until_the_block_succeeds(tmp_path):
    path = tmp_path / "result.txt"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError), write_atomically(path) as staging_path:
        staging_path.write_text("partial")
        raise ZeroDivisionError
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
    with write_atomically(path) as staging_path:
        staging_path.write_text("new")
        assert path.read_text() == "old"
    assert (path.read_text(), list(tmp_path.iterdir())) == ("new", [path])


def test_a_directory_appears_with_all_its_files(tmp_path):
    with write_atomically(directory := tmp_path / "models" / "1") as staging_directory:
        staging_directory.mkdir()
        (staging_directory / "card.json").write_text("{}")
        assert not directory.exists()
    assert (directory / "card.json").read_text() == "{}"
