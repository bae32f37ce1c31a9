"""From a plan to blocks and kernels: a few candidates, ranked by one model of their cost."""
