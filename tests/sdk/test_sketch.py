import math
import random

import pytest

from spystats.sdk.sketch import Sketch, encode_members

FRACTIONS = [0.01, 0.07, 0.5, 0.95, 0.99, 1]


@pytest.mark.parametrize("seed", range(30))
def test_merged_sketches_give_percentiles_within_one_percent(seed):
    rng = random.Random(seed)
    draw = rng.choice(
        [
            lambda: rng.lognormvariate(0, 5),
            lambda: rng.choice([-1, 1]) * 10 ** rng.uniform(-100, 100),
            lambda: rng.choice([0.0, 0.0, 1.0, -2.5]),
        ]
    )
    merged, everything = Sketch(), []
    for _ in range(rng.randint(1, 8)):
        some, weight, part = [draw() for _ in range(rng.choice([1, 100, 700]))], rng.choice([1, 1, 3]), Sketch()
        part.add(some, weight)
        merged.merge(Sketch.decode(part.encode()))
        everything += some * weight
    everything.sort()
    exact = [everything[math.ceil(round(fraction * len(everything), 6)) - 1] for fraction in FRACTIONS]
    assert merged.quantiles(FRACTIONS) == pytest.approx(exact, rel=0.01, abs=0)
    assert (merged.count, merged.min, merged.max) == (len(everything), everything[0], everything[-1])


def test_the_stored_encodings_are_the_documented_ones():
    sketch = Sketch()
    sketch.add([2.0, 0.0, -1.0])
    doubles = "cb4008000000000000 cb3ff0000000000000 cbbff0000000000000 cb4000000000000000"
    assert sketch.encode() == bytes.fromhex(f"96 01 {doubles} 83 cd9c63 01 d2ffff63c0 01 00 01")
    assert encode_members({256, 1}) == bytes.fromhex("0100000000000000 0001000000000000")
