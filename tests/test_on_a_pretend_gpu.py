"""Every feature through its CUDA path, on tensors that only pretend. Add each new feature here."""

import shutil
from dataclasses import replace
from tempfile import mkdtemp
from types import SimpleNamespace

import pytest
import torch
import trimesh

import geoid_core as geoid
from geoid_core.dataset.reader import read_dataset
from geoid_core.fitting.plan import Plan
from geoid_core.fitting.trainer import Trainer
from geoid_core.fitting.training_set import TrainingSet
from geoid_core.objects.picker import ObjectPicker
from geoid_core.objects.segmenter import Prompt
from geoid_core.processing.consensus.guidance import InLatentSpace, ThroughTheNetwork
from geoid_core.processing.consensus.targets import Targets
from geoid_core.processing.geometry import vggt
from geoid_core.processing.predictors.loading import load_model
from geoid_core.processing.predictors.sampling import sample_maps
from geoid_core.scene.checkpoint import newest_checkpoint, read_checkpoint
from geoid_ns.method.cameras import to_nerfstudio
from geoid_ns.method.model import GeoidModelConfig
from geoid_ns.viewer.session import Session
from tests.pretend_gpu import pretend_gpu
from tests.pretend_gpu.tensors import CPU, CUDA
from tests.synthetic import arc, cut_out, psnr, red_things, shoot, write_dataset
from training.tiny_marigold import tiny_pipeline

pytestmark = [pytest.mark.pretend_gpu, pytest.mark.skipif(torch.cuda.is_available(), reason="there is a real GPU")]
SMALL = {"long_side": 64, "most_gaussians": 1500, "sh_degree": 3}


@pytest.mark.parametrize(
    "mistake",
    [
        lambda tensor: tensor + torch.ones(3),
        lambda tensor: tensor[:2].numpy(),
        lambda tensor: torch.ones(3)[tensor > 0],
        lambda tensor: torch.stack([tensor.sum(), torch.tensor(1.0)]),
        lambda tensor: torch.nn.Linear(3, 3)(tensor),
        lambda tensor: torch.rand(3, device=tensor.device, generator=torch.Generator()),
    ],
)
def test_it_refuses_what_cuda_refuses(mistake):
    mistake(torch.ones(3))
    with pretend_gpu(), pytest.raises((RuntimeError, TypeError), match=r"cuda|same device"):
        mistake(torch.ones(3).to(CUDA))


@pytest.mark.parametrize("predictor", ["lite", "marigold"])
def test_sampling_with_both_guidances(tmp_path, shots, predictor):
    tiny_pipeline().save_pretrained(tmp_path)
    settings = geoid.Settings(predictor, None if predictor == "lite" else tmp_path, steps=2, resolution=32)
    expected = sample_maps(load_model(settings, CPU), shots[0].photo, 0)
    targets = Targets(1 - expected, torch.ones_like(expected[:1]))
    with pretend_gpu():
        model = load_model(settings, CUDA)
        assert psnr(sample_maps(model, shots[0].photo, 0), expected) > 35
        for guidance in (InLatentSpace(targets, 1), ThroughTheNetwork(targets, 1)):
            maps = sample_maps(model, shots[0].photo, 0, guidance)
            assert maps.isfinite().all() and not torch.equal(maps, expected)


def test_vggt_leaves_the_gpu_empty(monkeypatch):
    class Model(torch.nn.Conv2d):
        def forward(self, images):
            return dict.fromkeys(("pose_enc", "depth", "depth_conf"), super().forward(images))

    model, emptied = Model(3, 1, 1), []
    with pretend_gpu(), monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "empty_cache", lambda: emptied.append(model.weight.is_cuda))
        assert not vggt.as_network(model, CUDA)(torch.rand(2, 3, 14, 14))["depth"].is_cuda
    assert emptied == [False]


def test_training_goes_from_one_device_to_the_other_and_back(orbit_dataset, tmp_path):
    counts = [len(geoid.train(orbit_dataset, tmp_path, 10, refine=False, **SMALL).scene.gaussians)]
    with pretend_gpu():
        stage = geoid.train(orbit_dataset, tmp_path, 140)
        assert stage.scene.device == CUDA
        counts.append(len(stage.scene.gaussians))
        colours = stage.scene.gaussians.colours.cpu()
    later = geoid.train(orbit_dataset, tmp_path, 145).scene.gaussians.colours
    assert counts[1] > counts[0] and 0 < (later - colours).abs().max() < 0.05
    assert read_checkpoint(newest_checkpoint(tmp_path)).steps_done == 145


def test_a_training_step_matches_the_cpus_and_never_waits(orbit_dataset):
    def trainer_on(device):
        return Trainer.start(TrainingSet.new(read_dataset(orbit_dataset), 64, 0.8), Plan(100, **SMALL), device)

    on_the_cpu = trainer_on(CPU)
    expected = [float(on_the_cpu.step()) for _ in range(16)]
    with pretend_gpu() as traffic:
        trainer = trainer_on(CUDA)
        first_epoch = [trainer.step() for _ in range(8)]
        traffic.clear()
        second_epoch = [trainer.step() for _ in range(8)]
        assert not traffic
        assert list(map(float, first_epoch + second_epoch)) == pytest.approx(expected, rel=0.01)


def test_training_on_transparent_photos_with_close_ups(tmp_path):
    shots = [shoot(camera) for camera in arc(9, 360, size=(64, 48))]
    cut_out(write_dataset(tmp_path, shots), shots)
    with pretend_gpu():
        stage = geoid.train(
            tmp_path, tmp_path / "run", 60, long_side=32, most_gaussians=500, held_out_share=0, refine=False
        )
        assert 0 < stage.render(stage.cameras[0]).gbuffer.coverage.mean() < 0.2


def test_relighting_editing_and_both_exports(released, monkeypatch):
    def pictures(stage):
        camera, saved = stage.viewpoints[2], stage.saved_look()
        clicked = geoid.Look().edited(stage.pick_pixel(camera, 105, 55).region(), roughness=1, colour=(0, 1, 0))
        cropped = clicked.but(crop=geoid.Crop(box=geoid.Box(low=(-1, -1, -1), high=(1, 1, 1))))
        looks = saved, saved.lit(env_map="studio", backdrop="captured"), cropped
        channels = [stage.photograph(camera, channel=channel) for channel in ("normal", "depth")]
        return [picture.cpu() for picture in (*(stage.photograph(camera, look) for look in looks), *channels)]

    expected = pictures(geoid.Stage.open(released / "run"))
    monkeypatch.setattr("geoid_core.export.splat.BAKE_STEPS", 10)
    monkeypatch.setattr("geoid_core.export.carving.OPEN_VOXELS", 300_000)
    with pretend_gpu():
        stage = geoid.Stage.open(released / "run")
        assert min(map(psnr, pictures(stage), expected)) > 35
        geoid.render(stage, stage.saved_look(), released / "out", geoid.Turntable(2), video=True)
        count = geoid.export_splat(stage, stage.saved_look(), released / "a.ply")
        faces = geoid.export_mesh(stage, stage.saved_look(), released / "a.glb", faces=500, texture_size=64)
    assert len(trimesh.load(released / "a.ply").vertices) == count > 400
    assert len(trimesh.load(released / "a.glb", force="mesh").faces) == faces > 400


def test_refinement_objects_and_lamps(released, monkeypatch):
    def pictures():
        stage = geoid.train(
            released / "dataset", shutil.copytree(released / "run", mkdtemp(dir=released), dirs_exist_ok=True)
        )
        camera, ball = stage.viewpoints[2], geoid.InBox(low=(0, -0.5, 0.05), high=(1, 0.5, 1))
        picker = ObjectPicker(stage, geoid.Look(), red_things)
        picker.begin(stage.cameras[2], Prompt(on=[(0.66, 0.46)]))
        next(picker.go_round())
        alone = stage.three_point(geoid.Look().subject_only()).lit(ground=True, backdrop="transparent", tone="neutral")
        looks = [
            geoid.Look().edited(picker.step(), metallicity=1, colour=(1, 0.8, 0.5), texture=0),
            geoid.Look().edited(ball, move=geoid.Move(by=(0, 1, 0), turn=(0, 0, 40))).lit(env_map="estimated"),
            alone,
        ]
        geoid.export_light(stage, alone, stage.folder / "a.exr")
        geoid.export_splat(stage, alone.as_captured(), stage.folder / "a.spz")
        geoid.export_mesh(stage, alone, stage.folder / "a.glb", faces=500, texture_size=64)
        panoramic = replace(camera.resized((64, 32)), is_panoramic=True)
        drawn = [stage.photograph(camera, look) for look in looks] + [stage.photograph(panoramic, channel="casters")]
        return [picture.cpu() for picture in drawn]

    monkeypatch.setattr("geoid_core.refining.estimation.STEPS", 2)
    monkeypatch.setattr("geoid_core.refining.sources.MOST_MOVES", 0)
    monkeypatch.setattr("geoid_core.refining.refiner.SEARCH_SHADOW_SIDE", 256)
    monkeypatch.setattr("geoid_core.rendering.shadows.GPU_SIDE", 256)
    monkeypatch.setattr("geoid_core.rendering.shadows.CPU_SIDE", 256)
    monkeypatch.setattr("geoid_core.export.carving.SOLID_VOXELS", 50_000)
    expected = pictures()
    with pretend_gpu():
        assert min(map(psnr, pictures(), expected)) > 28


@pytest.mark.parametrize("env_map", [None, "overcast", "sun", "none"])
def test_a_viewer_frame_waits_only_for_its_camera(released, env_map):
    with pretend_gpu() as traffic:
        stage = geoid.Stage.open(released / "run")
        session = Session(stage.folder, lambda: stage)
        session.hands[0].selection = session.look.edits[0].selection
        session.light_with(env_map or "sun")
        session.history.relight(lamps=[geoid.Lamp(position=(0, 0, 2), size=0.2)] if env_map == "none" else [])
        session.shows = "relit" if env_map else "captured"
        model = GeoidModelConfig().setup(scene_box=None, num_train_data=0).to(CUDA)
        model.scene, model.panels = stage.scene, SimpleNamespace(attached=True, render=lambda c, _: session.render(c))
        for camera in stage.cameras[:2]:
            nerfstudio_camera = to_nerfstudio([camera]).to(CUDA)
            traffic.clear()
            assert model.get_outputs_for_camera(nerfstudio_camera)["rgb"].is_cuda
        assert traffic.of("wait") <= 1 and traffic.of("upload") <= 1, traffic
