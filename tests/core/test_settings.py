from pathlib import Path

import numpy as np
import pytest

from geoid_core.errors import GeoidError
from geoid_core.settings import Settings, load_settings


@pytest.mark.parametrize("preset", ["paper", "fast", "quality", "preview"])
def test_presets_are_installed(preset):
    assert (
        load_settings(preset) == load_settings(str(Path(__file__).parents[2] / f"configs/{preset}.yaml")) != Settings()
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(tmp_path, encoding):
    (tmp_path / "mine.yaml").write_text("# é\r\nsteps: 7\r\ndepth-resolution: 200\r\n", encoding)
    assert load_settings(str(tmp_path / "mine.yaml")) == Settings(steps=7, depth_resolution=200)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("stpes: 3", "Unknown setting 'stpes'"),
        ("steps: many", "steps should be a valid integer"),
        ("steps: true", "steps should be a valid integer"),
        ("steps: 0", "greater than or equal to 1, not 0"),
        ("predictor: best", "mine.yaml, predictor should be 'marigold'"),
        ("steps = 3", "setting: value"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_mistakes_are_named(tmp_path, text, cause):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(GeoidError, match=cause):
        load_settings(str(tmp_path / "mine.yaml"))


@pytest.mark.parametrize(
    "mistake", [{"predictor": "Lite"}, {"geometry": "COLMAP"}, {"consistency": None}, {"guidance_window": float("nan")}]
)
def test_mistakes_in_python_are_refused_on_construction(mistake):
    with pytest.raises(GeoidError, match=f"{next(iter(mistake))} should be"):
        Settings(**mistake)


def test_paths_and_numpy_numbers_are_taken():
    assert Settings(maps=Path("a"), seed=np.int64(3)) == Settings(maps="a", seed=3)


def test_a_folder_in_a_file_is_found_from_that_file(tmp_path):
    (tmp_path / "my maps").mkdir()
    (tmp_path / "a.yaml").write_text("maps: my maps\nweights: someone/model")
    settings = load_settings(tmp_path / "a.yaml")
    assert (settings.maps, settings.weights) == (str(tmp_path / "my maps"), "someone/model")
