import pytest

from flowsteer.errors import InputError
from flowsteer.sizing.paces import assumed_paces, measured_paces, save_paces


def test_saved_paces_come_back_and_a_wrong_one_is_named(tmp_path):
    assert measured_paces(tmp_path) is None
    path = save_paces(tmp_path, assumed_paces())
    assert measured_paces(tmp_path) == assumed_paces()
    path.write_text(path.read_text().replace("1e-05", "0"))
    with pytest.raises(InputError, match=r"paces\.json\.launch_seconds"):
        measured_paces(tmp_path)
