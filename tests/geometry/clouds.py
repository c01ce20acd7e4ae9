import numpy as np
from hypothesis import strategies as st


@st.composite
def clouds(draw, most=300):
    """float32 [N, 3] of any spread; half of them lie on a lattice, with ties and duplicates."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    xyz = random.normal(size=(draw(st.integers(1, most)), 3)) * draw(st.sampled_from([0.3, 2, 40]))
    return (np.round(xyz * 2) / 2 if draw(st.booleans()) else xyz).astype(np.float32)
