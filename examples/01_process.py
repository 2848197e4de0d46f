"""Photos to consistent material maps, from Python. Run it from the repository's root."""

from pathlib import Path

from geoid_core.pipeline import process
from geoid_core.settings import Settings

summary = process(Path("examples/scene"), settings=Settings(predictor="lite"))
for channel, after in summary.after.items():
    print(f"{channel}: MAD {summary.before[channel].mad:.4f} -> {after.mad:.4f}")
