"""`preprocess` on the CPU, a row of the result at a time, as FFmpeg's swscale works.

`geometry` guards a call's frames, and `taps` weighs their samples. Then for each row, `reading` gives rows of
the source as pixels, `scaling` filters them across and down, and `storing` converts and writes the result.
Between those a pixel is 3 or 4 bytes, of which the first three are levels. They meet through `state`, so each
is compiled by itself: for a format, a size of pixel, or a dtype.
"""
