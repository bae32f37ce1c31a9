"""Run plans on GPUs: one schedule and one kernel source, launched through OpenCL or CUDA."""
