"""Draw frames a row at a time: `reading` gives a row of pixels, `filters` resize, and `finishing` stores.

Between them a pixel is 3 or 4 bytes, of which the first three are levels. They meet through `records`, so
each is compiled by itself: for a format, a size of pixel, or a dtype.
"""
