"""The records through which the routines of this folder meet."""

from collections.abc import MutableSequence, Sequence
from typing import Annotated

from armcl._cpu.kernels.boxes import Copier
from armcl._cpu.machine import HOST
from armcl._images.plan import ALPHA, FILTERS, Decoding, ResultStrides
from armcl._plan.records import Record

WIDTH = HOST.vector  # The bytes of a register.
SLACK = 8 * WIDTH  # Vectors read and write at most this many bytes beyond either end of a row.
ROWS_AT_ONCE = WIDTH // 4  # That the weighted filter scales across together: one in each int32 of a register.
BAND_BYTES = 128  # Of each column of a turned view, in scratch: the pair of lines that Intel's cores fetch.
PIXEL = 4  # The bytes of one that lies in scratch.
PIXELS = 16  # That are converted at a time.
LEAST_PIXELS = max(PIXELS, WIDTH)  # A shorter row is made in scratch, and then copied.


class Levels(Record):
    """A row of 8-bit red, green and blue. Gray stands for all three.

    With a step of 1 it is three **planes**. Otherwise it is **pixels**, whose three bytes are neighbours, and
    which lie 3 or 4 bytes apart in either direction.
    """

    starts: Annotated[MutableSequence[int], 3]  # The address of each colour's first level.
    step: int
    ahead: int  # From a level to one that is worth prefetching, or 0 if the row lies in scratch.


class Lookup(Record):
    """Which bytes of a row make a run of registers. See `lookups.py`."""

    offsets: int
    picks: int
    windows: int  # That each part of a register takes.
    registers: int


class Reader(Record):
    """How the rows of one kind of frame become `Levels`. A routine that it never needs is 0."""

    first_component: int = 0  # Of pixels, only the colour that lies lowest is read, and brings the others.
    component_count: int  # The last of four is alpha.
    sample_bytes: int  # That are wanted at each sample of a component: 3 for a pixel.
    places: Annotated[Sequence[int], 3] = ()  # Of each colour in a pixel.
    plane_count: int = 0  # Of its levels: 1 or 3, or 0 if those are pixels.
    always_gathers: bool  # Whether its rows cannot be read where they lie.
    warps_pixels: bool = False  # Whether a warp may take two neighbouring pixels in one load.
    gathers: Annotated[Sequence[int], ALPHA + 1] = ()  # For each component: see `gathering.py`.
    # Routines of `colours.py`. YUV has one for samples where they lie, and one for gathered ones.
    from_yuv: int = 0
    from_gathered_yuv: int = 0
    from_palette: int = 0
    over_background: int = 0
    to_gray: int = 0
    # Each is `filter(state, y)`, and sets `state.levels`; or for bands, fills `Scratch.filtered`.
    filters: Annotated[Sequence[int], len(FILTERS)] = ()


class Scratch(Record):
    """Where things lie in a thread's `work`, which begins with its `State`. `SLACK` surrounds each."""

    border: int  # A dense row of the result that is all fill.
    dense: int  # Another, for a row that cannot take vector stores.
    band: int  # Rows that are to be transposed, and planes of levels that have been.
    strip: int
    mirrored: int  # Planes of levels, backwards.
    palette: int  # A frame's, over the background.
    constants: int  # For bands, each element's mean; and then each one's scale.
    points: int  # Where a warp's taps lie, and their weights.
    levels: int  # The levels of a row, three bytes to a pixel.
    filtered: int  # Those that a filter gives: three planes, or pixels.
    tables: int  # What the filter works out once for each picture.
    ring: int  # Rows that have been filtered across.
    terms: int  # The weighted filter's list of those, and its columns.
    transposed: int
    buffers: int  # Rows of the source that were converted, gathered or copied. They take turns.
    staging: int  # Rows of single components, on their way to a buffer.
    columns: int  # The list of those that are gathered.
    firsts: int  # The first of them that each pixel reads.
    gathering: int  # For each component, its lookup, its band, or for a warp the addresses of its rows.

    filtered_pitch: int  # The fields from here on are sizes, and those above are places.
    ring_pitch: int
    buffer_count: int
    buffer_pitch: int  # Of a plane.
    staging_pitch: int
    gathering_bytes: int
    constants_bytes: int
    points_pitch: int


PLACES = Scratch.offset_of("filtered_pitch") // 8
GRAY_PLANE, BUFFER_PLANES = 4, 5  # A buffer has three planes, or pixels in the room of four; and then gray.
SPARE_ROW, SECOND_LUMA, STAGED_ROWS = 3, 4, 5  # Staging has Y, U and V, and then these.


class ComponentRows(Record):
    start: int  # The address of column 0 in row 0.
    begin: int  # The reach of its array.
    end: int
    pair_stride: int
    row_stride: int
    step: int
    blocks: (
        int  # If its rows lie in several arrays: the address of theirs, the rows of each, and the last row.
    )
    block_rows: int
    last_row: int
    shift: int  # From the picture's columns to its own.
    first: int  # From `start`: the first sample that is read, and the span of all.
    low: int
    high: int
    scratch: int  # Its part of `Scratch.gathering`.
    lookup: Lookup
    is_planned: int  # Whether that lookup has been made.
    band: int  # The first row in its band.
    listed: int  # The `start` for which a warp has listed its rows.


class AxisTaps(Record):
    """`Taps`, with addresses. Across, they count gathered columns if there are any."""

    first: int
    weights: int
    origin: int
    needed: int
    filter_size: int
    shift: int


class Routines(Record):
    """The addresses of those that a job needs."""

    begin_picture: int
    store_row: int  # `store_row(state, to, plane_stride, count)` writes what the filter has made, densely.
    convert_row: int
    copy_box: int = 0
    write_transposed: int = 0
    to_planes: int = 0  # A `convert_row` that keeps levels, if they are transposed before they are converted.
    read_row: int = 0
    list_columns: int = 0
    plan_lookup: int = 0
    pack_row: int = 0
    widen: int = 0  # From bands' own type to float32.
    mix: int = 0  # From those to gray.


class ResultForm(Record):
    """Planar bands are made one channel after another. Each such **pass** has `channels` of the result."""

    height: int
    width: int
    passes: int
    channels: int
    order: int  # The addresses of a word for each channel, as in `ResizePlan`.
    fill: int
    is_fill_converted: bool
    is_bands: bool
    keeps_values: bool  # Whether a filter may write to it: bands as they are, or levels as pixels.
    work_size: int  # Of an element, as it is filtered and in the result.
    size: int
    is_packed: bool  # Whether its channels lie side by side in dense rows.
    is_strided: bool  # Whether its rows are neither those nor dense planes.
    strides: ResultStrides
    plane_bytes: int  # A dense row in scratch has so many for each channel.
    band_rows: int  # So many rows are transposed at once. These are their bytes, and those of each channel.
    band_pitch: int
    band_plane: int
    of_samples: Copier  # From a frame's bands; of single elements into the result; and of a band into that.
    of_elements: Copier
    of_band: Copier


class State(Record):
    """A thread's own. It lasts for a call, so a thread's next share of rows goes on from its last."""

    picture: int  # The address of the one that it is set up for, or 0 as a call begins.
    frame: int  # The number of the pass among all, and the row of the result that would come next.
    next_row: int
    channel: int  # The first of that pass.
    border: int  # The one for which that row of scratch has been made, or -1.
    constants: int  # The call's `ConstantTable`.
    has_constants: int  # Whether those of scratch have been made, and the palette.
    has_palette: int
    warp: int  # The address of the frame's.
    routines: Routines
    scratch: Scratch  # With addresses.
    form: ResultForm

    components: Annotated[Sequence[ComponentRows], ALPHA + 1]
    decoding: Decoding
    reader: Reader
    down: AxisTaps
    across: AxisTaps
    width: int  # Of the picture, resized but not yet turned.
    height: int
    is_mirrored: int  # Whether its rows are stored backwards.
    is_gathered: int
    row_stride: int  # That of levels which are read where they lie, and otherwise 0.
    read: int  # The pixels of a row that are read or gathered.
    skipped: int  # Those of them before the first that is needed, since chroma comes in pairs.
    leap: int  # From a row that is being read to one that is worth prefetching.
    buffer: int  # The number of the next.
    converted: int  # A row that is already in it, or -1.
    rows: Annotated[Sequence[Levels], ROWS_AT_ONCE]  # Those that were read last.
    # The row of the picture that the filter has made. Its step is 0 if that went to `result_row`.
    levels: Levels
    result_row: int  # Where the result has that row, if it `keeps_values`; or 0.
    plane_stride: int  # There.
    first_colour: int  # Of a pixel there.

    is_planned: int  # Whether the filter has made its tables.
    lookup: Lookup  # The linear filter's.
    blend: int  # How that blends two new rows.
    held: Annotated[MutableSequence[int], 2]  # The even and the odd row in its ring, or -1.
    pairs: int  # Of taps, for each pixel of the weighted filter.
    filtered: int  # The rows that it has put in the ring.

    channel_step: int  # For bands: the bytes in a frame from one channel of the result to the next.
    mixes: int  # Whether it is red, green and blue instead that lie so, and that make gray.
    runs: int  # The stretches of a row that are transposed: one, or one for each channel.
    run_low: int  # The first one's offset from the first sample, and the bytes of each.
    run_bytes: int
    column_bytes: int  # From one transposed column to the next.
