"""How agents agree on who launches together, and who hosts torch's rendezvous store.

Each agent writes only its own record and reads everyone's; S3 shows a write to every later read.
A launch belongs to a round. An agent that joins, or whose launch ends early, opens a higher round,
and the others follow it. A round launches once enough live agents are in it.
"""

import time
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from harness import storage

# Longer than an S3 hiccup, shorter than a replacement's boot.
SILENT_SECONDS = 60


class Node(BaseModel):
    name: str
    address: str
    port: int = 0
    round: int = 0
    state: Literal["waiting", "training", "done", "left"] = "waiting"
    seen: float = 0


@dataclass(frozen=True)
class Roster:
    records: list[Node]

    @classmethod
    def read(cls, url: str) -> "Roster":
        urls = [storage.join(url, name) for name in storage.names(url)]
        return cls([Node(**storage.read_json(record)) for record in urls])

    @property
    def round(self) -> int:
        return max((node.round for node in self.records), default=0)

    @property
    def live(self) -> list[Node]:
        oldest = time.time() - SILENT_SECONDS
        return [node for node in self.records if node.state != "left" and node.seen > oldest]

    def team(self, size: int) -> list[Node]:
        """The newest round's nodes, host first, or none while some are missing."""
        ready = [node for node in self.live if node.round == self.round]
        return ready[:size] if len(ready) >= size else []


def announce(url: str, node: Node) -> None:
    node.seen = time.time()
    storage.write_json(storage.join(url, f"{node.name}.json"), node.model_dump())
