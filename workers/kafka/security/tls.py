"""TLS towards the brokers, the same for both Kafka clients."""

import ssl
from dataclasses import dataclass, field
from typing import Any, Self

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.kafka.security.environment import (
    PREFIX,
    required,
    secret,
    setting,
    switch,
    variables_set,
)

_VARIABLES = ("CA", "CERT", "KEY", "KEY_PASSWORD", "KEY_PASSWORD_FILE", "VERIFY_HOST")


@dataclass(frozen=True)
class Tls:
    """Paths of PEM files. With no `ca`, the system's authorities are trusted."""

    ca: str | None = None
    certificate: str | None = None
    key: str | None = field(default=None, repr=False)  # in case the key itself was given, not its path
    key_password: str | None = field(default=None, repr=False)
    verify_host: bool = True

    def __post_init__(self) -> None:
        self.context()  # librdkafka's own messages about bad files do not say which one

    @classmethod
    def from_environment(cls, *, by_default: bool) -> Self | None:
        wanted, given = switch("TLS"), variables_set("TLS_", _VARIABLES)
        if wanted is False and given:
            raise SketchwoodError(f"{given[0]} is set, but {PREFIX}TLS is false.")
        if not (given or (by_default if wanted is None else wanted)):
            return None
        certificate, key = setting("TLS_CERT"), setting("TLS_KEY")
        if key is not None:
            required("TLS_CERT", certificate, f"{PREFIX}TLS_KEY")
        verify_host = switch("TLS_VERIFY_HOST") is not False
        return cls(
            setting("TLS_CA"), certificate, key or certificate, secret("TLS_KEY_PASSWORD"), verify_host
        )

    def client_config(self) -> dict[str, Any]:
        system = ssl.get_default_verify_paths()
        config = {
            "enable.ssl.certificate.verification": True,
            "ssl.endpoint.identification.algorithm": "https" if self.verify_host else "none",
            "ssl.ca.location": self.ca or system.cafile or system.capath,
            "ssl.certificate.location": self.certificate,
            "ssl.key.location": self.key,
            "ssl.key.password": self.key_password,
        }
        return {name: value for name, value in config.items() if value is not None}

    def context(self) -> ssl.SSLContext:
        context = trusting(self.ca, "TLS_CA")
        context.check_hostname = self.verify_host
        if self.certificate is not None:
            show_certificate(context, self.certificate, self.key, self.key_password, "TLS")
        return context


def trusting(ca: str | None, variable: str) -> ssl.SSLContext:
    """Not `create_default_context`: from Python 3.13 it refuses certificates that librdkafka takes."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca is None:
        context.load_default_certs()
        return context
    try:
        context.load_verify_locations(ca)
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise SketchwoodError(f"cannot use the file that {PREFIX}{variable} names: {cause}.") from None
    return context


def show_certificate(
    context: ssl.SSLContext, certificate: str, key: str | None, password: str | None, family: str
) -> None:
    """`family` begins the names of the variables that these came from."""
    names = PREFIX + family
    try:
        # With no password at all, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(certificate, key, password or "")
    except OSError as error:
        if not isinstance(error, ssl.SSLError):
            fault = error.strerror
        elif error.reason == "KEY_VALUES_MISMATCH":
            fault = "the key is not that certificate's"
        else:
            fault = f"they are not a PEM certificate and key, or {names}_KEY_PASSWORD does not open the key"
        raise SketchwoodError(
            f"cannot use the files that {names}_CERT and {names}_KEY name: {fault}."
        ) from None
