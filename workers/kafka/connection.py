"""How to reach the cluster, set once for every client. docs/security.md lists the variables."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.kafka.client_log import CLIENT_LOG
from sketchwood.workers.kafka.passed_settings import PassedSettings
from sketchwood.workers.kafka.security.environment import setting
from sketchwood.workers.kafka.security.first_contact import check_welcome
from sketchwood.workers.kafka.security.registry import registry_access_from_environment
from sketchwood.workers.kafka.security.sasl import Login, login_from_environment
from sketchwood.workers.kafka.security.tls import Tls
from sketchwood.workers.kafka.security.tokens import TokenLogin


@dataclass(frozen=True)
class Connection:
    broker: str
    registry_url: str | None = field(default=None, repr=False)  # may hold a password
    registry_access: Mapping[str, str] = field(default_factory=dict, repr=False)
    tls: Tls | None = None
    login: Login | None = None
    passed: PassedSettings = field(default_factory=PassedSettings)

    def __post_init__(self) -> None:
        if "@" in self.broker:
            raise SketchwoodError(
                "a broker address holds no user or password. Write it as HOST:PORT, and set "
                "SKETCHWOOD_SASL_USERNAME and SKETCHWOOD_SASL_PASSWORD."
            )
        for address in self.addresses:
            host, _, port = address.rpartition(":")
            if not host or "/" in host or not port.isdecimal():
                raise SketchwoodError(f'"{address}" is not a broker address. Write it as HOST:PORT.')

    @classmethod
    def from_environment(cls, broker: str) -> Self:
        login = login_from_environment()
        tls = Tls.from_environment(by_default=login is not None)
        registry = setting("REGISTRY_URL"), registry_access_from_environment()
        return cls(broker, *registry, tls, login, PassedSettings.from_environment())

    @property
    def addresses(self) -> list[str]:
        return [address.strip() for address in self.broker.split(",")]

    def client_config(self, own: Mapping[str, Any]) -> dict[str, Any]:
        """For any confluent-kafka client. The first call connects, and raises if the broker refuses us."""
        if isinstance(self.login, TokenLogin):
            self.login.token()  # raises a clear error, where a new client would only time out
        return {**self._tried_config, **own, **self.passed.for_librdkafka}

    @cached_property
    def _tried_config(self) -> dict[str, Any]:
        config = {
            "bootstrap.servers": ",".join(self.addresses),
            "client.id": "sketchwood",
            "allow.auto.create.topics": False,
            "enable.metrics.push": False,
            "logger": CLIENT_LOG,
            "security.protocol": ("SASL_" if self.login else "") + ("SSL" if self.tls else "PLAINTEXT"),
            **(self.tls.client_config() if self.tls else {}),
            **(self.login.client_config() if self.login else {}),
        }
        check_welcome(config | self.passed.for_librdkafka)
        return config
