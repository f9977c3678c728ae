import itertools

import numpy as np

from nerf.kernels.morton import morton


def test_codes_interleave_the_bits_of_x_y_and_z_from_the_lowest_up():
    cells = np.array(list(itertools.product(range(4), repeat=3)))
    expected = sum(
        (cells[:, axis] >> bit & 1) << (3 * bit + axis) for axis in range(3) for bit in range(2)
    )
    centres = (cells + 0.5) / 2 - 1
    assert np.array_equal(morton(centres) >> 54, expected)
