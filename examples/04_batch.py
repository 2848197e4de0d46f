"""A folder of captures to exports, unattended: `python examples/04_batch.py CAPTURES OUTPUT [--subject]`.

Each folder in CAPTURES is one capture. Run it again after an interruption, and it goes on where it stopped.
"""

import argparse
import sys
from pathlib import Path

import geoid_core as geoid


def deliver(capture: Path, output: Path, settings: geoid.Settings, steps: int | None, *, subject: bool) -> None:
    summary = geoid.process(capture, output / "dataset", settings)
    stage = geoid.train(summary.output, output / "run", steps)
    look = stage.saved_look().subject_only() if subject else stage.saved_look()
    geoid.export_splat(stage, look, output / "scene.ply", overwrite=True)
    geoid.render(stage, look.lit(env_map="studio"), output, geoid.Turntable(frames=60), video=True, overwrite=True)
    geoid.export_mesh(stage, look, output / "scene.glb", overwrite=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("captures", type=Path)
parser.add_argument("output", type=Path)
parser.add_argument("--steps", type=int)
parser.add_argument("--subject", action="store_true", help="leave out the floor and the room")
parser.add_argument("--config", help="a preset or a YAML file; the default is the lite model")
args = parser.parse_args()
settings = geoid.load_settings(args.config) if args.config else geoid.Settings(predictor="lite")

failures = []
for capture in sorted(path for path in args.captures.glob("[!.]*") if path.is_dir()):
    output = args.output / capture.name
    if (output / "scene.glb").exists():  # the last file to be written
        continue
    try:
        deliver(capture, output, settings, args.steps, subject=args.subject)
    except geoid.GeoidError as error:
        failures.append(f"{capture.name}: {error}")
sys.exit("\n".join(failures) or None)
