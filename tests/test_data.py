import pytest

from tests.support import data


@pytest.mark.parametrize(
    ("ci", "folder", "outcome"),
    [("true", ".", pytest.fail), ("true", "absent", pytest.skip), ("", ".", pytest.skip)],
)
def test_a_missing_data_set_fails_in_ci_if_its_folder_is_there(tmp_path, monkeypatch, ci, folder, outcome):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setattr(data, "FOLDER", tmp_path / folder)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception), match="retail") as raised:
        data.data_file("retail", tmp_path)
    assert raised.type is outcome.Exception
