"""The user's own settings for the Kafka clients, by librdkafka's names."""

import re
from dataclasses import dataclass, field
from fnmatch import fnmatch
from typing import Self

from confluent_kafka import KafkaException, Producer

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.kafka.security.environment import PREFIX, secret

VARIABLE = "CLIENT_SETTINGS"

# By why they cannot be set. Aliases are listed too.
_RESERVED = {
    "exact counts rest on it": (
        *("acks", "request.required.acks", "retries", "message.send.max.retries", "max.in.flight*"),
        *("enable.idempotence", "enable.gapless.guarantee", "message.timeout.ms", "delivery.*"),
        *("transactional.id", "partitioner", "queuing.strategy", "isolation.level", "auto.offset.reset"),
        *("*auto.commit*", "enable.auto.offset.store", "offset.store.*", "enable.partition.eof", "group.*"),
        *("allow.auto.create.topics", "test.*", "topic.blacklist", "plugin.*", "*_cb", "interceptors"),
    ),
    "the bound on memory rests on it": (
        *("fetch.max.bytes", "fetch.message.max.bytes", "max.partition.fetch.bytes", "queued.*"),
        *("message.max.bytes", "statistics.interval.ms"),
    ),
    f"it would reach only one of the two clients. Use the {PREFIX}TLS_, _SASL_ or _OAUTH_ variables": (
        "security.protocol",
        "*ssl.*",
        "*sasl.*",
    ),
    "use --broker": ("bootstrap.servers", "metadata.broker.list"),
    "use --session-timeout": ("session.timeout.ms",),
}


@dataclass(frozen=True)
class PassedSettings:
    for_librdkafka: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in self.for_librdkafka:
            for reason, patterns in _RESERVED.items():
                if any(fnmatch(name.removeprefix("topic."), p) or fnmatch(name, p) for p in patterns):
                    raise SketchwoodError(f'{PREFIX}{VARIABLE} cannot set "{name}": {reason}.')
        if self.for_librdkafka:
            try:
                Producer({**self.for_librdkafka, "log_level": 0})  # with no broker, it only checks them
            except KafkaException as error:
                raise SketchwoodError(f"{PREFIX}{VARIABLE}: {error.args[0].str()}.") from error

    @classmethod
    def from_environment(cls) -> Self:
        lines = (line for line in (secret(VARIABLE) or "").splitlines() if not line.lstrip().startswith("#"))
        pairs = [pair.split("=", 1) for pair in re.sub(r" *= *", "=", "\n".join(lines)).split()]
        if any(len(pair) < 2 for pair in pairs):
            raise SketchwoodError(f"write {PREFIX}{VARIABLE} as name=value, with spaces or lines between.")
        return cls(dict(pairs))

    def seconds(self, name: str, default: float) -> float:
        return int(self.for_librdkafka[name], 0) / 1000 if name in self.for_librdkafka else default

    @property
    def for_aiokafka(self) -> dict[str, int]:
        return {
            "metadata_max_age_ms": round(1000 * self.seconds("metadata.max.age.ms", 300)),
            "connections_max_idle_ms": round(1000 * (self.seconds("connections.max.idle.ms", 0) or 540)),
        }
