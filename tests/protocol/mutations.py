"""Seeded damage to good bodies."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

seeded = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)

_WORDS = b'[ ] { } , : " \\ - . e 0 1 -0 1e999 null true NaN Inf "1" [] ],[ \\ud800 \xff\xff\x7f'
_INSERTS = st.sampled_from([b"", b" ", *_WORDS.split()]) | st.binary(min_size=1, max_size=2)


@st.composite
def mutated(draw, bodies):
    """One of `bodies`, with up to three places overwritten, cut out or added to."""
    body = draw(bodies)
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(body)))
        body = body[:at] + draw(_INSERTS) + body[at + draw(st.integers(0, 2)) :]
    return body
