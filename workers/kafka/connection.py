"""How to reach the cluster, set once for every client."""

import logging
import os
from dataclasses import dataclass, field
from typing import Any, Self

from sketchwood.schemas.errors import SketchwoodError


@dataclass(frozen=True)
class Connection:
    broker: str
    registry_url: str | None = None
    registry_auth: str | None = field(default=None, repr=False)  # user:password

    def __post_init__(self) -> None:
        for address in self.addresses:
            host, _, port = address.rpartition(":")
            if not host or "/" in host or not port.isdecimal():
                raise SketchwoodError(f'"{address}" is not a broker address. Write it as HOST:PORT.')

    @classmethod
    def from_environment(cls, broker: str) -> Self:
        return cls(
            broker,
            registry_url=os.environ.get("SKETCHWOOD_REGISTRY_URL"),
            registry_auth=os.environ.get("SKETCHWOOD_REGISTRY_AUTH"),
        )

    @property
    def addresses(self) -> list[str]:
        return [address.strip() for address in self.broker.split(",")]

    def client_config(self) -> dict[str, Any]:
        """For any confluent-kafka client."""
        return {
            "bootstrap.servers": ",".join(self.addresses),
            "client.id": "sketchwood",
            "allow.auto.create.topics": False,
            "enable.metrics.push": False,
            "logger": logging.getLogger("librdkafka"),
        }
