"""A scene as records, and the loop over its rows."""

from array import array
from functools import cache
from typing import Any

from armcl._cpu.codegen.memory import address_of, call, stack, words
from armcl._cpu.emit import Table, inlined
from armcl._cpu.images import finishing, reading
from armcl._cpu.images import records as r
from armcl._cpu.images.filters import AT_ONCE, PERMUTE_BYTES, filter_of
from armcl._cpu.images.records import STATE
from armcl._cpu.kernels.family import Store
from armcl._cpu.machine import HOST, whole_lines
from armcl._cpu.runtime import threads
from armcl._cpu.runtime.jit import routine
from armcl._cpu.runtime.launch import NO_CONSTANTS, Constants, Launch, threads_for
from armcl._cpu.walk.loops import pitch
from armcl._images.formats import GRAY, GRAY_WEIGHTS, RGB, YUV
from armcl._images.scene import Picture, Scene
from armcl._images.taps import COPY, LINEAR, WEIGHTED, Taps
from armcl._plan.op import Constant
from armcl._process.lazy import lazy_attribute

# A job's table goes on from the finisher's words. A frame's entry is its record, and for each channel, the
# number of its plane, and the offsets in that of its first sample and of the plane's end.
FINISH, HEIGHT, FRAME_STRIDE, ROW_STRIDE, FRAMES, BORDER, ONE_PLANE = range(
    finishing.WORDS, finishing.WORDS + 7
)
ENTRY = 10

# Nanoseconds of one Zen 5 core, for a byte of the result and for a pixel that is read; and the least rows
# that a thread takes, since each share filters its first taps again.
BYTE_TIME, PIXEL_TIME, SHARE = 0.04, 0.2, 8


class Program:
    """`planes` is how many arrays all frames have."""

    def __init__(self, scene: Scene, planes: int) -> None:
        self._scene, self._planes = scene, planes
        taps = {
            id(one): one.nbytes for picture in scene.pictures for one in picture[-2:] if one.first is not None
        }
        self.nbytes = 3000 * len(scene.pictures) + 200 * len(scene.frames) + sum(taps.values())

    def run(self, planes: list[Any], dst: Any, bound: Constants | None) -> None:
        addresses = array("q", [plane.address for plane in planes])
        src = addresses[0] if self._planes == 1 else addresses.buffer_info()[0]
        self._launch.run(src, dst.address, bound or NO_CONSTANTS)

    def bind(self, a: Constant, b: Constant) -> Constants:
        return a.address, a.step, b.address, b.step, (a, b)

    def keep(self, beside: Any) -> None:
        """Its tables already lie where kernels read them."""

    def load(self) -> Launch:
        return self._launch

    def script(self, bound: Constants | None) -> list[tuple[Launch, Constants]]:
        return [(self._launch, bound or NO_CONSTANTS)]

    def describe(self) -> list[tuple[str, str]]:
        count = threads.usable(threads_for(*self._work()[:2]))
        return [("threads", f"up to {count}, a row at a time, with {HOST.vector}-byte registers")]

    def _work(self) -> tuple[int, float, int]:
        """Rows, nanoseconds and bytes."""
        pictures, frames, (height, width), order, *_, rule = self._scene
        written = len(frames) * height * width * len(order) * rule.dst.size
        read = sum([pictures[i].rows.needed * pictures[i].columns.needed for i, _, _ in frames])
        return len(frames) * height, written * BYTE_TIME + read * PIXEL_TIME, written + 3 * read

    @lazy_attribute
    def _launch(self) -> Launch:
        scene, store = self._scene, Store()
        (height, width), size, channels = scene.size, scene.rule.dst.size, len(scene.order)
        frame_stride, channel_stride, row_stride, stride = scene.strides
        row = whole_lines(
            4 * width + r.SLACK
        )  # Scratch begins with the row of pixels, and that of the border.
        scratch = 2 * row + 3 * whole_lines(size * (width + finishing.PIXELS))
        records = [_Record(picture, scene, scratch) for picture in scene.pictures]
        addresses, entries = [store.keep(record.words) for record in records], []
        for picture, slot, number in scene.frames:
            pixels = scene.pictures[picture].pixels
            entries.append(addresses[picture])
            for plane, offset in records[picture].starts:
                entries += slot + plane, offset + number * pixels.strides[plane], pixels.reaches[plane][1]
        way = finishing.way_for(width, channels, channel_stride, stride, size)
        job = [way, width, channels, channel_stride, stride, 2 * row, finishing.finisher(scene.rule), height]
        job += frame_stride, row_stride, store.keep(entries), row, self._planes == 1
        each = max([record.scratch for record in records])
        launch = Launch(_drawer(), store.keep(job), *self._work(), SHARE, each)
        launch.owner = store, scene
        return launch


class _Record:
    """The `words` of a picture, each channel's plane and offset in `starts`, and its `scratch`."""

    def __init__(self, picture: Picture, scene: Scene, scratch: int) -> None:
        self.words = words = [0] * (r.CHANNEL + 3 * r.CHANNEL_WORDS)
        _, _, origin, place, kind, rows, columns = picture
        slack = r.SLACK + 4 * columns.width
        step, places = self._reading(picture, len(scene.order) == 1, slack)
        words[r.TOP : r.WIDTH + 1] = place
        for c, (colour, level) in enumerate(zip(scene.order, scene.fill, strict=True)):
            words[r.FILL] |= level << 8 * places[colour]
            words[r.SHIFTS] |= 8 * places[colour] << 8 * c
        words[r.FILTER : r.COLUMNS + 1] = (
            filter_of(kind, step),
            reading.reader(),
            origin[0],
            rows.needed,
            columns.needed,
        )
        if kind != COPY:
            words[r.DOWN : r.RING] = *_taps(rows), *_taps(columns)
        buffer, ring_pitch = (
            pitch(4 * columns.needed + slack),
            pitch((8 if kind == LINEAR else 4) * place[3] + r.SLACK),
        )
        ring_rows = -(-rows.width // AT_ONCE) * AT_ONCE + AT_ONCE if kind == WEIGHTED else 2
        ring = scratch + 4 * buffer * (AT_ONCE if kind == WEIGHTED else 1)
        words[r.BUFFERS : r.BUFFER_PITCH + 1], words[r.RING : r.RING_ROWS + 1] = (
            (scratch, buffer),
            (ring, ring_pitch, ring_rows),
        )
        lists = PERMUTE_BYTES * (place[3] + 8) if kind == LINEAR else 8 * rows.width  # They follow the ring.
        self.scratch = whole_lines(ring + ring_rows * ring_pitch + lists)

    def _reading(self, picture: Picture, gray: bool, slack: int) -> tuple[int, list[int]]:
        """Choose how rows are read. It gives a pixel's bytes, and which are red, green and blue."""
        words, pixels, matrix = self.words, picture.pixels, picture.matrix
        channels, (down, across), size = pixels.channels, pixels.shifts, 1 + (pixels.low_bit is not None)
        first = picture.origin[1] >> across << across
        count = picture.origin[1] + picture.columns.needed - first
        steps, places, step, held = [channel.step for channel in channels], [0, 1, 2], 4, size
        red, green, blue = channels
        lowest, apart = min(red, blue), green.offset - red.offset
        packed = (
            abs(apart) == 1 and blue.offset == green.offset + apart and red.plane == green.plane == blue.plane
        )
        if pixels.model == RGB and packed and steps[0] in (3, 4):
            channels, places, held, gathers = (lowest,), places[::apart], 3, [False]
            if gray or (picture.filter == COPY and steps[0] == 3):
                words[r.DECODE] = reading.rgb_decoder(steps[0])
            else:
                step = steps[0]
        elif pixels.model == YUV:
            luma = 2 if steps[0] == 2 and size == 1 else 1
            chroma = steps[1] // size if steps[1] == steps[2] and steps[1] in (2 * size, 4) else 1
            gathers = [have != size * want for have, want in zip(steps, (luma, chroma, chroma), strict=True)]
            words[r.DECODE] = reading.yuv_decoder(size, int(pixels.swapped), luma, chroma, across)
            words[r.MATRIX : r.LOW_BIT + 1] = *(matrix or ()), pixels.low_bit or 0
        else:
            gathers, words[r.DECODE] = [have != 1 for have in steps], reading.rgb_decoder(1)
        if gray and pixels.model != GRAY:
            weights = dict(zip(places, GRAY_WEIGHTS, strict=True))
            words[r.GRAY], words[r.GRAY_WEIGHTS] = (
                reading.grayer(),
                weights[0] | weights[2] << 16 | weights[1] << 32,
            )
            places = [0]
        words[r.DECODED_PIXELS], words[r.SKIP] = count, 4 * (picture.origin[1] - first)
        words[r.SAMPLE], words[r.CHANNELS], self.starts = size, len(channels), []
        for c, ((plane, offset, pair, odd, stride), gather) in enumerate(zip(channels, gathers, strict=True)):
            samples = -(-count >> across) if c else count
            used, at = (samples - 1) * stride + held, r.CHANNEL + c * r.CHANNEL_WORDS
            words[at : at + r.CHANNEL_WORDS] = (
                pair,
                odd,
                down * (c > 0),
                samples,
                gather,
                stride,
                used,
                used + slack,
            )
            self.starts.append((plane, offset + (first >> across * (c > 0)) * stride))
        self.starts += self.starts[:1] * (3 - len(channels))
        return step, places


def _taps(taps: Taps) -> tuple[int, int, int, int]:
    return taps.first.ctypes.data, taps.width and taps.weights.ctypes.data, taps.width, taps.point


@cache
def _drawer() -> int:
    return routine(draw_rows)


def draw_rows(job: Table, src: int, dst: int, constants: int, work: int, first: int, stop: int) -> None:
    """`src` is the address of the one plane, or of the addresses of all."""
    state, width, border = stack(STATE), job[finishing.WIDTH], work + job[BORDER]
    state[r.WORK] = work
    while first < stop:
        frame, start = divmod(first, job[HEIGHT])
        end, entry = min(job[HEIGHT], start + stop - first), words(job[FRAMES] + 8 * ENTRY * frame)
        record = words(entry[0])
        for c in range(3):
            plane = src if job[ONE_PLANE] else words(src)[entry[1 + 3 * c]]
            state[r.STARTS + c], state[r.LIMITS + c] = plane + entry[2 + 3 * c], plane + entry[3 + 3 * c]
        state[r.HELD] = state[r.HELD + 1] = -1
        fill, right = record[r.FILL], record[r.LEFT] + record[r.WIDTH]
        _fill(work, 0, width, fill)
        _fill(border, 0, width, fill)
        for y in range(start, end):
            pixels = border
            if 0 <= y - record[r.TOP] < record[r.HEIGHT]:
                pixels = work
                call(
                    record[r.FILTER],
                    entry[0],
                    address_of(state),
                    y - record[r.TOP],
                    work + 4 * record[r.LEFT],
                )
                _fill(work, right, min(width, right + HOST_PIXELS), fill)  # Its last vector has run over.
            to = dst + frame * job[FRAME_STRIDE] + y * job[ROW_STRIDE]
            call(job[FINISH], address_of(job), pixels, record[r.SHIFTS], to, constants, work)
        first += end - start


HOST_PIXELS = HOST.vector // 4


@inlined
def _fill(pixels: int, first: int, stop: int, fill: int) -> None:
    """It may fill one more."""
    two = words(pixels + 4 * first)
    for i in range((stop - first + 1) >> 1):
        two[i] = fill << 32 | fill
