"""`preprocess` and `warp` on the CPU, a row of the result at a time, as FFmpeg's swscale works.

`geometry` guards a call's frames, with `views` for its boxes, `taps` for their weights and `inverting` for
its matrices. Then `rows` goes through the result, and for each row calls a **filter** and then a **store**.

- For 8-bit colours, `reading` gives rows of the frame as `Levels`, with `gathering` and `colours`.
  `blending`, `weighing` or `warping` filters them, and `storing` converts and writes them.
- Other types and other channels are **bands**. `bands` reads and stores them, and `band_weighing` or
  `warping` filters them.

They meet through `state`, so each is compiled by itself, and only for the jobs that need it.
"""
