"""Choose a number with few digits between two others, for a cut, a bin's edge or a cut-off."""

import math
import sys

LARGEST = sys.float_info.max / 4  # so that sums and differences stay finite
NEARLY_ALL = 0.99  # a margin, which keeps a cut off a decimal that float32 stores as `high`


def round_cut(low: float, high: float, first: float = 0.0, last: float = NEARLY_ALL) -> float:
    """The roundest number with `low <= cut < high`. Of equally round ones, the most central.

    It lies between the shares `first` and `last` of the way up. numba compiles this too.
    """
    start, stop = min(max(low, -LARGEST), LARGEST), min(max(high, -LARGEST), LARGEST)
    if math.isinf(low) and math.isfinite(high):
        start = stop - max(1.0, abs(stop))
    elif math.isinf(high) and math.isfinite(low):
        stop = start + max(1.0, abs(start))
    least, most = start + first * (stop - start), start + last * (stop - start)
    places = -math.ceil(math.log10(max(most - least, 1e-300)))
    # Multiples of a power of ten, then of half that power, then of a tenth of it.
    for digits, parts in ((places, 1), (places, 2), (places + 1, 1)):
        cut = round(parts * (least / 2 + most / 2), digits) / parts
        if least <= cut <= most and low <= cut < high:
            return cut + 0.0  # never minus zero
    return (low if math.isfinite(low) else math.nextafter(high, -math.inf)) + 0.0


def round_between(low: float, high: float) -> float:
    """As `round_cut`, for a test with `>=`: the number is above `low` and at most `high`."""
    return 0.0 - round_cut(-high, -low)
