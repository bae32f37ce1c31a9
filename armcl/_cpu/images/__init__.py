"""`preprocess` on the CPU, a row of the result at a time, as FFmpeg's swscale works.

`geometry` guards a call's frames, and `taps` weighs their samples. Then `rows` goes through the result. For
each row, `reading` gives rows of the source as `Levels`, `blending` or `weighing` filters them across and
down, and `storing` converts and writes them. They meet through `state`, so each is compiled by itself, and
only for the jobs that need it.
"""
