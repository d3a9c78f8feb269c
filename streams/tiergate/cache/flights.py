"""One upstream call for identical misses that come together."""

import asyncio
from typing import Self

from msgspec import Struct


class Flight[T](Struct, eq=False):
    """A call that is under way. Its leader holds it in a `with` block, which lists it in `flying`
    for others to join. `result` stays None if the leader fails."""

    flying: dict[bytes, Flight[T]]
    key: bytes
    result: T | None = None
    # Made only when another request joins, which is rare.
    landed: asyncio.Future[None] | None = None

    async def join(self, seconds: float) -> bool:
        """Waits for the leader. False if the call is still under way after so many seconds."""
        self.landed = self.landed or asyncio.get_running_loop().create_future()
        await asyncio.wait([self.landed], timeout=seconds)
        return self.landed.done()

    def __enter__(self) -> Self:
        self.flying[self.key] = self
        return self

    def __exit__(self, *_: object) -> None:
        if self.flying.get(self.key) is self:
            del self.flying[self.key]
        if self.landed:
            self.landed.set_result(None)
