"""Choose a recipe for each raster, and which rasters share a model. No decoder depends on this."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from kraft.models.piece import Bytes, Progress, no_progress
from kraft.models.pixels import codec
from kraft.models.pixels.engine import Engine, Shape
from kraft.models.pixels.layouts import MAX_PIXELS, Layout
from kraft.models.pixels.planes import Samples, read_samples, reduce
from kraft.models.pixels.presets import PRESETS, ImageKind, preset_for

_PATCH_ROWS, _PATCH_COLUMNS = 32, 96
_FEWEST_PATCHES, _MOST_PATCHES, _PIXELS_PER_PATCH = 3, 16, 150_000
_SURVEYED_ROWS = 64
_SMALL = 1 << 16
"""Rasters with fewer pixels are judged together."""
_NOVEL_IN_PHOTOS, _NOVEL_IN_DRAWINGS = 0.7, 0.12
"""Between these shares of pixels that equal neither W nor N, each kind is tried."""
_PROBES, _PROBE_BYTES, _FEWEST_REPEATED = 32, 32, 2
_SMALLEST_PROBED = 1 << 12
_GOLDEN = (5**0.5 - 1) / 2
_USUAL_EFFORT = 1
_HANDICAPS = {ImageKind.PHOTO: 1.02, ImageKind.MIXED: 1.01, ImageKind.DRAWN: 1.0}
"""Patches hide the long repeats from which the later kinds gain more."""


def _novel(planes: Samples, step: int) -> Samples:
    """On every `step`-th row, whether each pixel differs from both W and N."""
    rows, above = planes[1::step], planes[:-1:step]
    beside, below = rows[:, 1:] != rows[:, :-1], rows[:, 1:] != above[:, 1:]
    return beside.any(axis=2) & below.any(axis=2)  # type: ignore[no-any-return]


def _repeats(planes: Samples) -> bool:
    """Whether varied stretches occur twice, as in a tiled texture. Patches would not show it."""
    data, found = planes.tobytes(), 0
    for index in range(1, _PROBES + 1):
        start = int(index * _GOLDEN % 1 * len(data))
        probe = data[start : start + _PROBE_BYTES]
        found += len(set(probe)) > _PROBE_BYTES // 3 and data.find(probe, 0, start) >= 0
    return found >= _FEWEST_REPEATED


def _obvious_kind(planes: Samples, effort: int) -> ImageKind | None:
    if not planes.size:
        return ImageKind.PHOTO
    novel = _novel(planes, len(planes) // _SURVEYED_ROWS + 1)
    count = np.count_nonzero(novel)
    if planes.size >= _SMALLEST_PROBED and _repeats(planes):
        return ImageKind.DRAWN
    if count > _NOVEL_IN_PHOTOS * novel.size:
        return ImageKind.PHOTO
    # A smooth grey photo can be as flat as a drawing.
    drawn = count < _NOVEL_IN_DRAWINGS * novel.size and planes.shape[2] > 1
    return ImageKind.DRAWN if drawn and effort <= _USUAL_EFFORT else None


def _patches(images: Sequence[Samples]) -> list[tuple[int, Samples]]:
    """Parts of the images, each with its image's index, taken in proportion to their detail."""
    places, details = [], []
    for index, planes in enumerate(images):
        for top in range(0, len(planes), _PATCH_ROWS):
            novel = _novel(planes[top : top + _PATCH_ROWS], _PATCH_ROWS // 4).sum(axis=0)
            lefts = range(0, max(len(novel), 1), _PATCH_COLUMNS)
            places += [(index, top, left) for left in lefts]
            details += np.add.reduceat(np.append(novel, 1), lefts).tolist()
    pixels = sum(len(each) * each.shape[1] for each in images)
    count = min(_FEWEST_PATCHES + pixels // _PIXELS_PER_PATCH, _MOST_PATCHES)
    if len(images) > 1:
        count = _MOST_PATCHES
    through = np.cumsum(details)
    chosen = np.unique(np.searchsorted(through, (np.arange(count) + 0.5) * through[-1] / count))
    return [
        (index, images[index][top : top + _PATCH_ROWS, left : left + _PATCH_COLUMNS])
        for index, top, left in (places[each] for each in chosen)
    ]


def _best_kind(entries: Sequence[codec.Entry], images: Sequence[Samples], effort: int) -> ImageKind:
    """Try each kind on a few patches."""
    patches = _patches(images)
    shapes = [
        Shape(len(part), part.shape[1], entries[index].reduction.top) for index, part in patches
    ]

    def cost(kind: ImageKind) -> float:
        engine = Engine(
            PRESETS[preset_for(kind, min(effort, _USUAL_EFFORT))], images[0].shape[2], shapes
        )
        for image, (_, part) in zip(engine.images, patches, strict=True):
            image[:] = part
        code = engine.encode(16 * engine.pixels + 64, no_progress)
        return np.inf if code is None else len(code) * _HANDICAPS[kind]

    return min(ImageKind, key=cost)


def _within_limits(indices: list[int], layouts: Sequence[Layout]) -> Iterator[list[int]]:
    run, pixels = list[int](), 0
    for index in sorted(indices):
        if pixels + layouts[index].pixels > MAX_PIXELS or len(run) == codec.MAX_RASTERS:
            yield run
            run, pixels = [], 0
        run.append(index)
        pixels += layouts[index].pixels
    yield run


def encode_rasters(
    layouts: Sequence[Layout], contents: Sequence[Bytes], effort: int, progress: Progress
) -> Iterator[tuple[list[int], bytes | None]]:
    """The indices of rasters that are coded together, and their payload unless it gains nothing."""
    entries, images, judged = [], [], defaultdict(list)
    for index, (layout, data) in enumerate(zip(layouts, contents, strict=True)):
        reduction, planes = reduce(read_samples(layout, data), layout.blue_first)
        entries.append(codec.Entry(layout, reduction))
        images.append(planes)
        kind = _obvious_kind(planes, effort)
        alone = index if layout.pixels >= _SMALL else None
        judged[reduction.planes, kind, alone].append(index)

    def among(indices: list[int]) -> tuple[list[codec.Entry], list[Samples]]:
        return [entries[each] for each in indices], [images[each] for each in indices]

    shared = defaultdict[tuple[int, ImageKind], list[int]](list)
    for (count, kind, _), indices in judged.items():
        shared[count, _best_kind(*among(indices), effort) if kind is None else kind] += indices
    for (_, kind), indices in shared.items():
        for run in _within_limits(indices, layouts):
            yield run, codec.encode(PRESETS[preset_for(kind, effort)], *among(run), progress)
