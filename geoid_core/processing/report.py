"""report.html: the figures, and the pictures to check them against, in one file."""

import base64
import io
from collections.abc import Callable, Sequence
from html import escape
from pathlib import Path

import torch

from geoid_core.imaging import Planes, Rgb, to_pil
from geoid_core.maths.materials import CHANNELS, Maps
from geoid_core.processing.capture.layout import MOST_VIEWS
from geoid_core.processing.consensus.metrics import Agreement
from geoid_core.processing.consensus.targets import Targets
from geoid_core.processing.geometry.depth import ViewGeometry
from geoid_core.processing.geometry.linked_views import LinkedViews
from geoid_core.processing.summary import Summary

COLUMNS = 6
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; background: #16181c; color: #ddd; max-width: 1500px; margin: 2em auto;
       padding: 0 1em }
h2 { margin: 1.6em 0 .3em; text-transform: capitalize } p { color: #aaa; max-width: 60em }
td, th { padding: .2em 1.2em .2em 0; text-align: left; font-variant-numeric: tabular-nums }
.strip { width: 100%; table-layout: fixed; border-spacing: 2px }
.strip td, .strip th { padding: 0; font-weight: normal; overflow-wrap: anywhere }
.strip tr > :first-child { width: 6.5em }
img { width: 100%; display: block }
.note { color: #ffd369 } dt { font-weight: bold } dd { color: #aaa; margin: 0 0 .6em; max-width: 60em }
"""
_TERMS = {
    "Albedo": "A surface's own colour, without shadows or highlights.",
    "Roughness": "Black is polished, and white is matte.",
    "Metallicity": "White is bare metal, and black is anything else.",
    "Base": "What the predictor gave for each photo on its own.",
    "Consensus": "What the photos that see a point say of it together. It is black where only one photo does.",
    "Geo-ID": "The maps in the dataset, after they were made to agree.",
    "Track": "One point of the linked, found in several photos. Those that are measured on play no part in the method.",
    "MAD": "The median absolute deviation of a track's value across photos. Lower means better agreement.",
    "Contrast": "How much the value differs between tracks. It falls when a map goes flat.",
    "Detail": "The mean difference between neighbouring pixels. It falls with blur, and rises with blotches.",
    "Depth": "The distance from the camera to the surface.",
    "Confidence": "How well other photos confirm that distance.",
}


def write_report(
    path: Path,
    summary: Summary,
    linked: LinkedViews,
    maps: tuple[Sequence[Maps], Sequence[Maps]],
    targets: Callable[[int], Targets],
    channels: Sequence[str],
) -> None:
    """`maps` are the base model's, then Geo-ID's."""
    # Views of the same things, so that the eye can compare along a row.
    anchor = int(linked.tracks.view.bincount(minlength=1).argmax())
    near = linked.neighbours[anchor][: 2 * COLUMNS]
    views = sorted(
        [anchor, *near[:: max(len(near) // (COLUMNS - 1), 1)]][:COLUMNS], key=lambda v: linked.photos[v].name
    )
    consensus = {view: targets(view) for view in views}

    def strip(title: str, note: str, rows: dict[str, list[Planes]]) -> str:
        names = "".join(f"<th>{escape(linked.photos[view].name)}</th>" for view in views)
        body = "".join(f"<tr><th>{label}</th>{''.join(map(_cell, row))}</tr>" for label, row in rows.items())
        return f'<h2>{title}</h2><p>{note}</p><table class="strip"><tr><th></th>{names}</tr>{body}</table>'

    sections = [
        strip(
            "geometry",
            "Near is bright, unknown black and sky blue. Where confidence is black, no other view confirms the depth.",
            {
                "Photo": [linked.thumbnails[view] for view in views],
                "Depth": [_depth_picture(linked.geometry[view]) for view in views],
                "Confidence": [linked.geometry[view].confidence[None] for view in views],
            },
        )
    ]
    for channel in channels:
        planes = CHANNELS[channel]
        rows = {"Base": [maps[0][v][planes] for v in views], "Geo-ID": [maps[1][v][planes] for v in views]}
        rows["Consensus"] = [(target.maps * (target.weight > 0))[planes] for target in consensus.values()]
        sections.append(strip(channel, "A surface should keep its value along a row.", rows))

    notes = "".join(f'<p class="note">{escape(note)}</p>' for note in summary.notes(MOST_VIEWS))
    terms = "".join(f"<dt>{term}</dt><dd>{meaning}</dd>" for term, meaning in _TERMS.items())
    page = (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Geo-ID report</title>'
        f"<style>{_STYLE}</style><h1>Geo-ID report</h1><p>{escape(summary.headline)}</p>"
        f"{_table(summary.before, summary.after)}{notes}{''.join(sections)}<h2>terms</h2><dl>{terms}</dl>"
    )
    path.write_bytes(page.encode(errors="replace"))


def _table(before: dict[str, Agreement], after: dict[str, Agreement]) -> str:
    if not before:
        return "<p>Too few features were matched to measure agreement.</p>"
    rows = "".join(
        f"<tr><th>{channel}</th>"
        + "".join(f"<td>{old:.4f} → {new:.4f}</td>" for old, new in zip(before[channel], after[channel], strict=True))
        + "</tr>"
        for channel in before
    )
    return (
        f"<table><tr><th>Base → Geo-ID</th><th>MAD</th><th>Contrast</th><th>Detail</th></tr>{rows}</table>"
        "<p>A lower MAD is better, as long as contrast and detail hold: a blank map has no MAD. "
        "The terms are explained at the end.</p>"
    )


def _depth_picture(geometry: ViewGeometry) -> Rgb:
    known = geometry.depth > 0
    nearness = torch.where(known, geometry.depth[known].median() / geometry.depth / 2, 0)
    return torch.where(geometry.sky, torch.tensor([0.25, 0.45, 0.8])[:, None, None], nearness)


def _cell(picture: Planes) -> str:
    to_pil(picture).save(buffer := io.BytesIO(), "JPEG", quality=88)
    return f'<td><img alt="" src="data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"></td>'
