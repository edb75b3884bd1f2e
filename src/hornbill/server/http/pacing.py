"""Slows down clients that retry at once when the server says that it is busy.

Thousands of them would keep the event loop busy with refusals. The models' queues would then hardly
move, so the refusals would never end.
"""

from time import monotonic

# Refusals that come no faster than this, but for short bursts, delay nobody.
_PER_SECOND, _BURST_SECONDS = 2000, 0.05
# What a refusal's Retry-After header asks for.
_MOST_SECONDS = 1


class RetryPacer:
    """Spaces out the next requests of the connections that a worker has refused."""

    def __init__(self) -> None:
        self._next = 0.0

    def delay(self) -> float:
        """For how many seconds to leave unread a connection that has just been refused."""
        now = monotonic()
        self._next = min(
            max(self._next, now - _BURST_SECONDS) + 1 / _PER_SECOND, now + _MOST_SECONDS
        )
        return max(self._next - now, 0)
