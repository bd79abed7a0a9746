import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from handvox.numerics.geometry import farthest_first


@given(st.integers(0, 10**6), st.sampled_from([1, 5, 1024, 2500]))
def test_each_point_is_the_farthest_from_those_before_it(seed, size):
    points = np.random.default_rng(seed).integers(-9, 9, (size, 3)).astype(float)  # with ties and twins
    expected, nearest = [0], np.full(size, np.inf)
    while len(expected) < min(size, 30):
        nearest = np.minimum(nearest, np.square(points - points[expected[-1]]).sum(1))
        nearest[expected] = -1
        expected.append(nearest.argmax())
    assert farthest_first(points, 30).tolist() == expected
