"""The geometry and colours of the report's figures. The template turns them into SVG."""

import base64
import io
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from cytodist.metadata import as_numbers, as_text
from cytodist.numeric.arrays import Array, Floats
from cytodist.results.analysis import Dendrogram, Ordination
from cytodist.sample import Metadata

SIDE, TREE_HEIGHT = 620, 90
MAX_PIXELS = 1240
MAX_LABELLED = 64
MAX_TRAITS = 6
CATEGORIES = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#333333",
              "#882255", "#999933", "#44aa99", "#aa4499"]  # fmt: skip
UNKNOWN = "#d0d0d0"
DISTANCE_RAMP = [(8, 48, 107), (43, 123, 186), (158, 202, 225), (255, 247, 214)]
NUMBER_RAMP = [(253, 224, 197), (235, 110, 75), (90, 20, 70)]


class Trait(NamedTuple):
    """A metadata key that colours the figures: a colour for each sample, and a legend of values and colours."""

    key: str
    colours: list[str]
    legend: list[tuple[str, str]]


def _ramp(stops: list[tuple[int, int, int]], shares: Array) -> Array:
    channels = [np.interp(shares, np.linspace(0, 1, len(stops)), channel) for channel in zip(*stops, strict=True)]
    return np.stack(channels, axis=-1).round().astype(np.uint8)


def _hex(colours: Array) -> list[str]:
    return [f"#{colour.tobytes().hex()}" for colour in colours]


def _trait(key: str, values: list[object]) -> Trait | None:
    """Colour the samples by one key's values, or return None if the key is not worth showing.

    A numeric key with more than four values gets a colour ramp. Any other key gets a colour for each category, unless
    it has only one category, more categories than there are colours, or a different one for every sample.
    """
    known = [value for value in values if value is not None]
    levels, numbers = sorted(set(map(as_text, known))), as_numbers(known)
    if numbers is not None and len(levels) > 4:
        levels = [as_text(value) for value in sorted(set(numbers.tolist()))]
        numbers = np.unique(numbers) / np.abs(numbers).max()
        colours = dict(zip(levels, _hex(_ramp(NUMBER_RAMP, (numbers - numbers[0]) / np.ptp(numbers))), strict=True))
        legend = [(level, colours[level]) for level in (levels[0], levels[len(levels) // 2], levels[-1])]
    elif 1 < len(levels) <= len(CATEGORIES) and len(levels) < len(values):
        colours = dict(legend := list(zip(levels, CATEGORIES, strict=False)))
    else:
        return None
    return Trait(key, [UNKNOWN if value is None else colours.get(as_text(value), UNKNOWN) for value in values], legend)


def traits(metadata: Sequence[Metadata]) -> list[Trait]:
    """Return up to `MAX_TRAITS` metadata keys to colour the samples by. Categories come before colour ramps."""
    keys = [key for key, _ in Counter(key for row in metadata for key in row).most_common(40)]
    found = filter(None, (_trait(key, [row.get(key) for row in metadata]) for key in keys))
    return sorted(found, key=lambda trait: 0 if trait.legend[0][1] == CATEGORIES[0] else 1)[:MAX_TRAITS]


def _png(shares: Array) -> str:
    """Draw a matrix of values from 0 to 1 as a PNG data URL, with NaN in grey. A huge matrix is shrunk by averaging."""
    levels = np.where(np.isfinite(shares), np.nan_to_num(shares, posinf=0) * 254, 255).astype(np.uint8)
    image = Image.fromarray(levels)
    image = image.resize((min(image.width, MAX_PIXELS), min(image.height, MAX_PIXELS)), Image.Resampling.BOX)
    image.putpalette(_ramp(DISTANCE_RAMP, np.linspace(0, 1, 255)).tobytes() + bytes.fromhex(UNKNOWN[1:]))
    image.save(data := io.BytesIO(), "PNG", compress_level=3)
    return "data:image/png;base64," + base64.b64encode(data.getvalue()).decode()


def _branches(tree: Dendrogram) -> str:
    """Draw a linkage table as one SVG path, with its leaves along the bottom."""
    merges, n = np.array(tree["linkage"]), len(tree["order"])
    xs, ys = list((np.argsort(tree["order"]) + 0.5) * SIDE / n), [float(TREE_HEIGHT)] * n
    path = []
    for (left, right), height in zip(merges[:, :2].astype(int), merges[:, 2] / (merges[:, 2].max() or 1), strict=True):
        xs.append((xs[left] + xs[right]) / 2)
        ys.append(TREE_HEIGHT - height * (TREE_HEIGHT - 2))
        path.append(f"M{xs[left]:.1f} {ys[left]:.1f}V{ys[-1]:.1f}H{xs[right]:.1f}V{ys[right]:.1f}")
    return "".join(path)


class HeatMap(NamedTuple):
    image: str
    scale: str
    """`image` and its colour `scale` are data URLs."""
    top: float
    """The largest distance."""
    tree: str | None
    """The dendrogram as an SVG path."""
    tree_height: int
    bars: list[tuple[str, list[str]]]
    """For each metadata key, a colour for each sample."""
    rows: list[str]
    columns: list[str]
    values: list[list[float]]
    """`rows` and `columns` hold the samples' names, and `values` holds the distances. Each of the three is empty if it
    would have too many entries to show."""
    side: int = SIDE


def heat_map(
    matrix: Floats, names: list[str], against: list[str] | None, tree: Dendrogram | None, shown: list[Trait]
) -> HeatMap:
    """Lay out a heat map of a matrix. If a dendrogram is given, the samples follow the order of its leaves."""
    rows = np.array(tree["order"]) if tree else np.arange(len(names))
    columns = np.arange(len(against)) if against else rows
    values = matrix[np.ix_(rows, columns)]
    top = float(values.max(where=np.isfinite(values), initial=0))
    return HeatMap(
        image=_png(values / (top or 1)),
        scale=_png(np.linspace(0, 1, 128)[None]),
        top=top,
        tree=_branches(tree) if tree else None,
        tree_height=TREE_HEIGHT if tree else 0,
        bars=[] if against else [(trait.key, [trait.colours[k] for k in rows]) for trait in shown],
        rows=[names[k] for k in rows] if len(rows) <= MAX_LABELLED else [],
        columns=[(against or names)[k] for k in columns] if len(columns) <= MAX_LABELLED else [],
        values=values.tolist() if max(values.shape) <= 40 else [],
    )


class ScatterPlot(NamedTuple):
    trait: Trait | None
    points: list[tuple[float, float, str, str]]
    """Each sample's x, y, colour and name."""
    radius: float
    variance: list[float]


def scatter(ordination: Ordination, names: list[str], trait: Trait | None) -> ScatterPlot:
    """Place samples on the first two principal coordinates, in a square of side 1. Both axes have the same scale."""
    points = np.pad(np.array(ordination["coordinates"]), ((0, 0), (0, 1)))[:, :2]
    points = (points - (points.min(axis=0) + points.max(axis=0)) / 2) / (np.ptp(points, axis=0).max() or 1) + 0.5
    colours = trait.colours if trait else [CATEGORIES[0]] * len(names)
    return ScatterPlot(
        trait=trait,
        points=list(zip(points[:, 0], 1 - points[:, 1], colours, names, strict=True)),
        radius=6 if len(names) <= 40 else 4 if len(names) <= 200 else 2.5,
        variance=[*ordination["variance_explained"], 0.0][:2],
    )
