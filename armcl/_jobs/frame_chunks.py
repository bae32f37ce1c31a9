"""`preprocess` and `warp` of a Dask batch: a task for each chunk of frames, with its part of their data."""

from dataclasses import replace
from itertools import accumulate
from typing import cast

from armcl._arrays.dasks import DaskOperand
from armcl._arrays.frame_lists import Frames
from armcl._arrays.frames import Frame
from armcl._cpu.runtime import threads
from armcl._images.plan import Data, FrameTable, Place
from armcl._jobs.constants import Constants
from armcl._jobs.preprocessing import Preprocess
from armcl._jobs.request import Request
from armcl._jobs.results import deliver, outline_of
from armcl._plan.op import Change


def preprocess_lazily(request: Request, recipe: Preprocess) -> object:
    """Other axes than the batch's are gathered into one chunk."""
    frames, shape = cast(Frames, request.src), outline_of(request).shape
    constants, change = cast(Constants, request.constants), cast(Change, request.change)
    planes, table = cast("list[DaskOperand]", frames.arrays), cast(FrameTable, constants.frames)
    counts = planes[0].array.chunks[0] if frames.key.is_batch else ()  # Of the frames in each chunk.
    if len(counts) > 1 and recipe.count is not None and (table.regions.columns == 5 or not recipe.count):
        raise ValueError(
            f"the frames are a Dask batch of {frames.key.frame_count}, whose chunks each see only their own; "
            "pass one box or matrix for each frame, or call this on each chunk"
        )
    counts = tuple(filter(None, counts))
    empty, starts = frames.as_frames()[0]._with_planes(()), tuple(accumulate(counts, initial=0))
    is_batched = [bool(counts) and not (empty._format == "pal8" and i) for i in range(len(planes))]
    chunks = [counts if len(counts) > 1 and not axis else (extent,) for axis, extent in enumerate(shape)]
    arguments = empty, recipe, change, constants, starts if len(counts) > 1 else ()
    return planes[0].mapped_by_rows(planes, is_batched, counts, _task, arguments, change.dst, chunks)


def _task(
    empty: Frame,
    recipe: Preprocess,
    change: Change,
    constants: Constants,
    starts: tuple[int, ...],
    number: int,
    *planes: object,
) -> object:
    """`starts` says where each chunk begins and ends, if there are several. This is chunk `number`."""
    frames, table = Frames(empty._with_planes(planes)), cast(FrameTable, constants.frames)
    records, crops = frames.records()
    table = table._replace(planes=records, crops=crops)
    if starts:
        start, stop = starts[number : number + 2]
        places = table.places
        if len(places) > Place.nbytes:
            places = places[start * Place.nbytes : stop * Place.nbytes]
        regions, flips = (_rows(data, start, stop) for data in (table.regions, table.flips))
        table = table._replace(places=places, regions=regions, flips=flips)
        recipe = replace(recipe, count=None if recipe.count is None else stop - start)
    with threads.alone():
        return deliver(Request(frames, recipe, None, change, Constants(constants.a, constants.b, table)))


def _rows(data: Data, start: int, stop: int) -> Data:
    if data.rows <= 1:
        return data
    nbytes = 8 * data.columns
    return Data(cast(bytes, data.values)[start * nbytes : stop * nbytes], stop - start, data.columns)
