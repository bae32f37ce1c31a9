"""`fuse`: a library's own preprocessing runs on stand-ins for its images, and armcl makes the result.

A stand-in only notes what is asked of it. So a model's own code chooses every size and draws every random
number, and a resize, a crop and a normalisation end up as one call.
"""
