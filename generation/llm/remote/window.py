"""Limits the calls in flight to what a server can answer in time."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from generation.llm.remote.pacing import now

TARGET_SHARE = 0.8  # the share of the timeout that a reply should take at most
SLOW_SHARE = 0.25  # a reply that takes over this share of the timeout may have stood in a queue
MOST_SPACING = 0.002  # seconds between two requests: about what it takes to read one reply and send the next


@dataclass(eq=False)
class Flight:
    """One try: when it was sent, and how many others were open then."""

    sent: float = 0.0
    ahead: int = 0


class Window:
    """A number of slots that starts at `ceiling`, falls when replies come too late, and grows back when they don't."""

    def __init__(self, ceiling: int, timeout: float) -> None:
        self._ceiling, self._timeout = ceiling, timeout
        self.size = self._permits = ceiling  # after a fall, permits are taken out as they come free
        self._free = asyncio.Semaphore(ceiling)
        self._spacing, self._last_send = MOST_SPACING, -math.inf
        self._deadlines: dict[Flight, asyncio.Timeout] = {}
        self._last_cut = self._newest_answered = -math.inf
        self._together = min(1.0, timeout / 10)  # requests that are sent so close together may arrive in any order

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[Flight]:
        await self._free.acquire()
        while self._permits > self.size:
            self._permits -= 1
            await self._free.acquire()
        try:
            # Requests that leave together come back together, and then each slot stands empty while all the other
            # replies are read. So they leave a little apart.
            self._last_send = max(self._last_send + self._spacing, now())
            await asyncio.sleep(self._last_send - now())
            yield Flight()
        finally:
            self._free.release()

    @asynccontextmanager
    async def timed(self, flight: Flight) -> AsyncIterator[None]:
        """Raises TimeoutError in a try that takes too long."""
        flight.sent, flight.ahead = now(), len(self._deadlines)
        try:
            async with asyncio.timeout(self._timeout) as deadline:
                self._deadlines[flight] = deadline
                try:
                    yield
                finally:
                    del self._deadlines[flight]
        except TimeoutError:
            # If later requests were answered, this one hung by itself, and the others are not too many.
            if flight.sent > self._last_cut and self._newest_answered <= flight.sent + self._together:
                self.size, self._last_cut = max(self.size // 4, 1), now()
            raise

    def note_reply(self, flight: Flight, *, extend_others: bool) -> None:
        """Resizes the window by how long this reply took."""
        seconds, load = max(now() - flight.sent, 1e-6), max(flight.ahead, len(self._deadlines)) + 1
        self._newest_answered = max(self._newest_answered, flight.sent)
        # Well under the mean gap between a full window's requests, so that it never limits the rate.
        self._spacing = min(seconds / self.size / 4, MOST_SPACING)
        fitting = int(load * TARGET_SHARE * self._timeout / seconds)
        if seconds > self._timeout:
            self.size = max(min(self.size, fitting), 1)
        elif fitting > self.size:
            self.resize(self.size + 1)
        if extend_others and seconds > SLOW_SHARE * self._timeout:
            # The server is working through a queue. To give up on those behind would only waste its work on them.
            for other, deadline in self._deadlines.items():
                if other.sent >= flight.sent - self._together and not deadline.expired():
                    deadline.reschedule(now() + self._timeout)

    def resize(self, size: int) -> None:
        self.size = min(size, self._ceiling)
        while self._permits < self.size:
            self._permits += 1
            self._free.release()
