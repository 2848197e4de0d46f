"""Turn what is in the middle of the first photo to gold: `python examples/03_edit.py CONFIG` writes edited.png."""

import sys
from pathlib import Path

from geoid_core.editing.look import Edit, Look, Region
from geoid_core.imaging import to_pil
from geoid_core.stage import Stage

stage = Stage.open(Path(sys.argv[1]))
camera = stage.cameras[0]
hit = stage.pick(camera.position, camera.world_from_camera[:3, 2])
if hit is None:
    sys.exit("There is only sky in the middle of the first photo.")
region = Region(point=hit.point, material=hit.material)
gold = Edit(selection=(region,), colour=(1, 0.86, 0.57), roughness=0.3, metallicity=1)
to_pil(stage.photograph(camera, Look(edits=(gold,)).lit(env_map="studio"))).save("edited.png")
