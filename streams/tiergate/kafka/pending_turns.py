"""Keeps a message uncommitted in `turns` for as long as it waits in its conversation.

The `conversations` topic expires before `turns` does. If a stored conversation is gone by the time
a worker returns, its waiting messages are thus read again. If it is not, it skips them as applied.
"""

from collections import defaultdict, deque

from tiergate.engine.ports import Logged, Said
from tiergate.kafka.batches import Batch
from tiergate.state.conversation import Conversation
from tiergate.state.moves import Origin


class PendingTurns:
    def __init__(self) -> None:
        self._generation: int | None = None
        # By partition and in order, the offset, thread and origin of messages that had to wait.
        self._queues = defaultdict[int, deque[tuple[int, bytes, Origin]]](deque)
        self._waiting_origins: dict[bytes, set[Origin]] = {}

    def apply_batch(
        self, batch: Batch, turns: list[Logged], conversations: dict[bytes, Conversation]
    ) -> dict[int, int]:
        """Return the offset of each partition's oldest waiting message. `conversations` must be
        as `turns` left them."""
        # A new generation reads from the committed offsets, and so meets those messages again.
        if batch.generation != self._generation:
            self._generation = batch.generation
            self._queues.clear()
            self._waiting_origins.clear()
        origins = self._waiting_origins
        for thread, conversation in conversations.items():
            if conversation.waiting or conversation.yes:
                pending = conversation.yes, *conversation.waiting
                origins[thread] = {message.origin for message in pending if message}
            else:
                origins.pop(thread, None)
        for turn in turns:
            if (event := turn.event).thread in origins and isinstance(event, Said):
                entry = turn.offset, event.thread, event.message.origin
                self._queues[turn.partition].append(entry)
        for queue in self._queues.values():
            while queue and queue[0][2] not in origins.get(queue[0][1], ()):
                queue.popleft()
        return {partition: queue[0][0] for partition, queue in self._queues.items() if queue}
