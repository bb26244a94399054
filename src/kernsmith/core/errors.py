"""Errors of kernsmith's own. Bad arguments raise the built-in TypeError and ValueError, as in NumPy."""


class DeviceError(RuntimeError):
    """A device is missing, cannot do what was asked, or failed while doing it."""


class OutOfMemoryError(DeviceError, MemoryError):
    """An allocation does not fit on the device."""


class ConfigError(ValueError):
    """Tuning parameters are unknown, or break a constraint of the kernel or the device."""
