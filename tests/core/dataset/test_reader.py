import pytest

from geoid_core.dataset.reader import read_dataset
from geoid_core.errors import GeoidError
from tests.synthetic import edit_json, write_dataset


@pytest.fixture
def read(tmp_path, shots):
    def read_with(**entries):
        edit_json(write_dataset(tmp_path, shots[:4]) / "transforms.json", lambda t: t.update(entries))
        return read_dataset(tmp_path)

    return read_with


@pytest.mark.parametrize("up", [[0, 0, 0], [None] * 3, [0, 1], "z", [0, 0, float("inf")]])
def test_an_up_with_no_direction_is_refused(read, up):
    with pytest.raises(GeoidError, match=r'"up" .* three numbers'):
        read(geoid={"up": up})


@pytest.mark.parametrize(
    "lists",
    [
        {"train_filenames": ["photos/00.png"], "test_filenames": ["images/01.png"]},
        {"train_filenames": [], "test_filenames": ["images/01.png"]},
        {"test_filenames": ["01.png"]},
    ],
)
def test_a_list_that_matches_nothing_is_refused(read, lists):
    with pytest.raises(GeoidError, match="names none of the frames' photos"):
        read(**lists)


@pytest.mark.parametrize(
    ("lists", "trained", "held_out"),
    [
        ({}, [0, 1, 2, 3], []),
        ({"train_filenames": ["images\\00", "./images/02.png"]}, [0, 2], [1, 3]),
        ({"val_filenames": [], "test_filenames": ["images/03.png"]}, [0, 1, 2], [3]),
        ({"train_filenames": ["images/00.png"], "test_filenames": ["images/00.png", "images/01.png"]}, [0], [1]),
    ],
)
def test_no_photo_is_both_trained_on_and_held_out(read, lists, trained, held_out):
    dataset = read(**lists)
    assert (dataset.training_frames(), dataset.held_out_frames(trained)) == (trained, held_out)
