"""Nerfstudio's own commands, and `geoid render`, on one short training run and from another working directory."""

import json
import shutil
from unittest.mock import Mock

import av
import numpy as np
import pytest
import torch
import trimesh
import yaml
from nerfstudio.engine.trainer import Trainer
from nerfstudio.utils.eval_utils import eval_setup
from PIL import Image

from geoid_core.editing.look import Look, read_look, write_look
from geoid_core.imaging import from_pil
from geoid_core.maths.camera import FLIP_YZ
from geoid_core.splat.gbuffer import draw
from geoid_core.stage import Stage
from geoid_ns.cli import main
from geoid_ns.method.config import GeoidTrainer, geoid_splat
from tests.commands import call, ns_train
from tests.synthetic import arc, psnr, shoot

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def _ns_run(orbit_dataset, tmp_path_factory):
    output = tmp_path_factory.mktemp("runs")
    ns_train(output, "--data", orbit_dataset, "--max-num-iterations", 500, "--pipeline.model.most-gaussians", 9000)
    return next(output.rglob("config.yml")).parent


@pytest.fixture
def run(_ns_run, tmp_path):
    return shutil.copytree(_ns_run, tmp_path / "run") / "config.yml"


@pytest.fixture(scope="module")
def stage(_ns_run):
    return Stage.open(_ns_run)


def test_the_viewer_listens_on_loopback():
    assert geoid_splat.config.viewer.websocket_host == "127.0.0.1"


def test_ns_eval_reports_materials(run, tmp_path):
    call("ns-eval", "--load-config", run, cwd=tmp_path)
    results = json.loads((tmp_path / "output.json").read_text())["results"]
    assert results["psnr"] > 20 and results["albedo_psnr"] > 22 and results["roughness_rmse"] < 0.08


def test_ns_export_writes_every_gaussian(run, stage, tmp_path):
    call("ns-export", "gaussian-splat", "--load-config", run, "--output-dir", "out", cwd=tmp_path)
    vertices = trimesh.load(tmp_path / "out/splat.ply").metadata["_ply_raw"]["vertex"]["data"]
    visible = stage.scene.gaussians.opacity_logits > -5.5373
    assert np.allclose(0.5 + 0.2820948 * vertices["f_dc_1"], stage.scene.gaussians.colours[visible, 1].cpu(), atol=1e-5)


def test_ns_render_and_geoid_render_agree_on_a_viewer_path(run, stage, tmp_path):
    pose = (stage.cameras[3].world_from_camera @ FLIP_YZ).ravel().tolist()
    path = {
        "render_width": 96,
        "render_height": 64,
        "seconds": 1,
        "camera_path": [{"camera_to_world": pose, "fov": 50}],
    }
    (tmp_path / "path.json").write_text(json.dumps(path))
    options = "--camera-path-filename", "path.json", "--output-format", "images", "--image-format", "png"
    call("ns-render", "camera-path", "--load-config", run, "--output-path", "theirs", *options, cwd=tmp_path)
    main(
        [
            "render",
            "--load-config",
            str(run),
            "--cameras",
            str(tmp_path / "path.json"),
            "--output-dir",
            str(tmp_path / "ours"),
        ]
    )
    ours, theirs = (from_pil(Image.open(tmp_path / name / "00000.png")) for name in ("ours", "theirs"))
    assert ours.std() > 0.1 and psnr(ours, theirs) > 45


def test_a_resumed_run_goes_on_learning_and_densifying_and_keeps_the_edits(orbit_dataset, tmp_path):
    def error(scene):
        shot = shoot(arc(20, 360)[2])
        gbuffer = draw(scene.gaussians, scene.frame.camera(shot.camera))
        return float((gbuffer.colour.cpu() - shot.photo)[:, shot.depth > 0].abs().mean())

    options = "--data", orbit_dataset, "--pipeline.model.most-gaussians", 6000, "--vis", "tensorboard"
    options += "--pipeline.model.refine", False
    ns_train(tmp_path, *options, "--max-num-iterations", 60, "--timestamp", "first", "--steps-per-eval-image", 50)
    first = next(tmp_path.rglob("first"))
    write_look(look := Look().lit(env_map="sun"), first / "edits.json")
    ns_train(
        tmp_path,
        *options,
        "--max-num-iterations",
        200,
        "--timestamp",
        "second",
        "--load-dir",
        first / "nerfstudio_models",
    )
    second = first.with_name("second")
    before, after = Stage.open(first).scene, Stage.open(second).scene
    assert [path.name for path in (second / "nerfstudio_models").iterdir()] == ["step-000000259.ckpt"]
    assert len(after.gaussians) > 1.1 * len(before.gaussians) and error(after) < 0.85 * error(before)
    assert read_look(second / "edits.json") == look


def test_training_without_maps_gives_the_command(capture):
    result = ns_train(capture, "--data", capture, check=False)
    assert result.returncode == 1 and "ns-process-data geoid --data" in result.stderr
    assert "Traceback" not in result.stderr


def test_channels_come_out_in_the_datasets_frame_under_the_frames_names(run, orbit_dataset, tmp_path):
    main(
        [
            "render",
            "--load-config",
            str(run),
            "--cameras",
            str(orbit_dataset / "transforms.json"),
            "--channel",
            "normal",
            "--output-dir",
            str(tmp_path / "out"),
        ]
    )
    truth, drawn = shoot(arc(20, 360)[7]), from_pil(Image.open(tmp_path / "out/07.png")) * 2 - 1
    assert (drawn * truth.normals).sum(0)[truth.depth > 0].mean() > 0.95


def test_a_turntable_video_in_the_saved_light(run, tmp_path):
    write_look(Look().lit(env_map="studio", backdrop="white"), run.with_name("edits.json"))
    main(
        [
            "render",
            "--load-config",
            str(run),
            "--env-map",
            "saved",
            "--video",
            "--frames",
            "4",
            "--output-dir",
            str(tmp_path / "out"),
        ]
    )
    with av.open(str(tmp_path / "out/video.mp4")) as video:
        frames = [from_pil(frame.to_image()) for frame in video.decode()]
    assert len(frames) == 4 and frames[0][:, 0].mean() > 0.97 and psnr(frames[0], frames[1]) < 25


def test_renders_do_not_overwrite_photos(run, capture):
    with pytest.raises(SystemExit, match="is not a render"):
        main(
            [
                "render",
                "--load-config",
                str(run),
                "--cameras",
                str(capture / "transforms.json"),
                "--output-dir",
                str(capture / "images"),
            ]
        )


class Trap:
    def __reduce__(self):
        return exec, ("raise AssertionError('ran')",)


def test_a_strangers_run_executes_nothing(run, tmp_path):
    run.write_text("!!python/object/apply:builtins.exec [raise AssertionError]")
    arguments = ["render", "--load-config", str(run), "--frames", "1", "--output-dir", str(tmp_path / "out")]
    main(arguments)
    torch.save({"pipeline": Trap()}, run.parent / "nerfstudio_models/step-999999999.ckpt")
    with pytest.raises(SystemExit, match="not a checkpoint of geoid-splat"):
        main(arguments)


def test_a_full_gpu_names_the_settings_to_lower(monkeypatch):
    monkeypatch.setattr(Trainer, "train_iteration", Mock(side_effect=torch.OutOfMemoryError))
    trainer = object.__new__(GeoidTrainer)
    trainer._stop_signal, trainer._run = None, Mock(save_is_due=False)
    with pytest.raises(SystemExit, match=r"--pipeline\.model\.most-gaussians"):
        trainer.train_iteration(0)


def test_renders_of_any_size_replace_only_earlier_renders(run, tmp_path):
    (tmp_path / "00001.png").touch()
    arguments = ["render", "--load-config", str(run), "--output-dir", str(tmp_path), "--overwrite"]
    for side in ("32", "64"):
        main([*arguments, "--frames", "1", "--long-side", side])
    assert Image.open(tmp_path / "00000.png").size == (64, 48)
    with pytest.raises(SystemExit, match=r"00001\.png exists and is not a render"):
        main([*arguments, "--frames", "2"])


def test_a_released_run_loads_in_nerfstudio_and_is_not_scored_on_its_training_photos(released):
    config = yaml.load((released / "run/config.yml").read_text(), yaml.Loader)
    config.pipeline.datamanager.data = released / "dataset"
    config.output_dir = released
    shutil.copytree(released / "run", config.get_base_dir())
    (released / "moved.yml").write_text(yaml.dump(config))
    _, pipeline, _, _ = eval_setup(released / "moved.yml")
    assert len(pipeline.model.means) == 463 and len(pipeline.datamanager.eval_dataset) == 6
    with pytest.raises(SystemExit, match="trained on every photo"):
        pipeline.get_average_eval_image_metrics()


def test_training_ends_with_a_light_that_can_be_exported_and_used(run, stage, tmp_path):
    main(["export", "light", "--load-config", str(run), "--output", str(tmp_path / "light.exr")])
    estimated, exported = (
        stage.photograph(stage.cameras[0], Look().lit(env_map=name, auto_exposure=False, backdrop="captured"))
        for name in ("estimated", tmp_path / "light.exr")
    )
    assert psnr(estimated, stage.photograph(stage.cameras[0])) > 24 and psnr(exported, estimated) > 27
