"""A trained scene under a low sun: `python examples/02_relight.py CONFIG` writes relit.png."""

import sys
from pathlib import Path

from geoid_core.editing.look import Look
from geoid_core.imaging import to_pil
from geoid_core.stage import Stage

stage = Stage.open(Path(sys.argv[1]))
evening = Look().lit(env_map="sun", sun_elevation=20, rotation=60)
to_pil(stage.photograph(stage.cameras[0], evening)).save("relit.png")
