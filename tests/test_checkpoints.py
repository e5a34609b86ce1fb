import threading

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from flowsteer.storage import checkpoints
from flowsteer.storage.arrays import read_arrays, write_arrays
from flowsteer.storage.checkpoints import background_saving, restore_checkpoint


def test_work_goes_on_while_a_checkpoint_of_the_earlier_state_is_written(tmp_path, monkeypatch):
    path, released, state, facts = tmp_path / "checkpoint", threading.Event(), {"x": torch.ones(3)}, {"step": 1}
    monkeypatch.setattr(checkpoints, "write_arrays", lambda *given: released.wait(20) and write_arrays(*given))
    with background_saving() as save:
        save(path, state, facts)
        assert not path.exists()
        state["x"] += 1
        facts["step"] += 1
        released.set()
    assert restore_checkpoint(path, state) == {"step": 1} and state["x"].tolist() == [1, 1, 1]


@pytest.mark.parametrize("saves", [1, 2])
def test_a_write_that_fails_in_the_background_is_raised(tmp_path, saves):
    (tmp_path / "file").touch()
    with pytest.raises(FileExistsError), background_saving() as save:
        for path in [tmp_path / "file" / "checkpoint", tmp_path / "sound"][:saves]:
            save(path, {"x": torch.ones(3)}, {})


def test_the_library_reads_every_kind_of_array_as_it_was_written(tmp_path):
    kinds = ("?", "u1", "i1", "<i2", ">i4", "i8", "u8", "f2", "f4", ">f8")
    arrays = {f"é {kind}": np.arange(15).reshape(3, 5).astype(kind).T for kind in kinds}
    arrays |= {"scalar": np.float32(2), "empty": np.zeros((0, 3))}
    write_arrays(tmp_path / "a", arrays, {"note": "ü"})
    found = load_file(tmp_path / "a")
    assert found.keys() == arrays.keys() and read_arrays(tmp_path / "a")[1]["note"] == "ü"
    for name, array in arrays.items():
        np.testing.assert_array_equal(found[name], array)
        assert (found[name].dtype.name, found[name].shape) == (array.dtype.name, array.shape)
