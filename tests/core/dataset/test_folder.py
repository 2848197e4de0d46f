import json

import pytest

from geoid_core.dataset import folder
from geoid_core.dataset.reader import find_dataset
from geoid_core.errors import GeoidError


def publish(output, *names):
    with folder.claim(output) as cache:
        for name in (*names, "transforms.json"):
            (cache / "staged" / name).parent.mkdir(parents=True, exist_ok=True)
            (cache / "staged" / name).write_text("ours")
        folder.publish(cache / "staged", output)


def test_a_folder_that_is_not_ours_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(GeoidError, match="not made by Geo-ID"):
        publish(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_only_our_own_files_are_replaced_or_removed(tmp_path):
    publish(tmp_path, "albedo/a.png", "roughness/a.png")
    (tmp_path / "albedo/mine.png").write_text("mine")
    publish(tmp_path, "albedo/b.png")
    assert sorted(path.name for path in tmp_path.glob("[!.]*/*")) == ["b.png", "mine.png"]
    with pytest.raises(GeoidError, match=r"mine\.png"):
        publish(tmp_path, "albedo/mine.png")
    assert (tmp_path / "albedo/mine.png").read_text() == "mine"


def test_two_runs_cannot_share_a_folder(tmp_path):
    with folder.claim(tmp_path), pytest.raises(GeoidError, match="Another run"):
        publish(tmp_path)


def test_a_strangers_folder_cannot_lead_outside(tmp_path):
    output, victim = tmp_path / "out", tmp_path / "victim.txt"
    victim.touch()
    publish(output)
    (output / "albedo").symlink_to(tmp_path)
    with pytest.raises(GeoidError, match="outside"):
        publish(output, "albedo/victim.txt")
    (output / ".geoid/files.json").write_text(json.dumps(["../victim.txt"]))
    with pytest.raises(GeoidError, match="outside"):
        publish(output)
    assert victim.read_text() == ""


def test_a_second_video_does_not_replace_the_first_ones_dataset(tmp_path):
    output, (failed, first, second) = tmp_path / "geoid", (tmp_path / f"{name}.mp4" for name in "xab")
    for video in (failed, first, second):
        video.touch()
    folder.refuse_another_source(output, failed)
    for _ in range(2):
        folder.refuse_another_source(output, first)
        publish(output)
    with pytest.raises(GeoidError, match=r"dataset of a\.mp4"):
        folder.refuse_another_source(output, second)
    assert find_dataset(first) == output / "transforms.json"
    with pytest.raises(GeoidError, match="no material maps"):
        find_dataset(second)
