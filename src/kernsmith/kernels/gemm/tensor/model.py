"""placeholder"""

from ....core.dtypes import float64


def warp_tiles(dtype, planes):
    if dtype == float64:
        return [(128, 128, 16, 2, 4), (64, 64, 16, 2, 2), (32, 32, 16, 2, 2)]
    return [(128, 64, 32, 2, 2), (64, 64, 32, 2, 2), (32, 32, 32, 2, 2)]


def hopper_tiles(arithmetic):
    return [(128, 128, 2), (64, 64, 1)]


def warp_microseconds(engine, config):
    return 1e9 / config.MWG + config.SPLIT


def hopper_microseconds(engine, config):
    return 1e9 / config.MWG + config.SPLIT
