"""The CUDA back end: NVRTC and the driver API, in each device's primary context."""
