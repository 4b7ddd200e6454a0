"""Tries a connection once. On their own, the clients retry a refused login until a request times out."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from sketchwood.schemas.errors import SketchwoodError

_PATIENCE_S = 3

# What librdkafka says, and what it means. The first match counts.
_REFUSALS = {
    "certificate verify failed": (
        "its certificate is not trusted. It must be in date, be signed by an authority in SKETCHWOOD_TLS_CA "
        "(by default, the system's), and name the host that you connect to."
    ),
    r"alert .*(certificate|unknown ca)": (
        "it wants a client certificate that it trusts. Check SKETCHWOOD_TLS_CERT and SKETCHWOOD_TLS_KEY."
    ),
    "PLAINTEXT broker listener": "it does not answer in TLS. Check the port, or set SKETCHWOOD_TLS=false.",
    "not valid in current SASL state": (
        "it takes no login on this port. Check the port, or unset the SKETCHWOOD_SASL_ and _OAUTH_ variables."
    ),
    r"supported mechanisms: (.+?) \(after": "it takes only {0}. Check SKETCHWOOD_SASL_MECHANISM.",
    r'SASL authentication error: \{"status":"(\w+)"': (
        "it refused the OAuth token ({0}). Check the SKETCHWOOD_OAUTH_ variables."
    ),
    r"SASL authentication error: \[[-\w]+\]: Access denied": (
        "it refused the AWS identity. Check AWS_REGION, and that its policy allows kafka-cluster:Connect."
    ),
    "SASL authentication error": (
        "it refused the login. Check SKETCHWOOD_SASL_USERNAME and SKETCHWOOD_SASL_PASSWORD."
    ),
    r"SSL handshake failed: (error:.+?) \(after": "TLS failed ({0}).",
}


def check_welcome(config: Mapping[str, Any]) -> None:
    """A broker that is down or slow is no error here: the caller's own request waits for it."""
    errors: list[KafkaError] = []
    quiet: dict[str, Any] = {**config, "log_level": 0, "error_cb": errors.append}
    admin = AdminClient(quiet)
    deadline = time.monotonic() + _PATIENCE_S
    failure = f"cannot connect to {config['bootstrap.servers']}"
    while time.monotonic() < deadline:
        with suppress(KafkaException):
            if admin.cluster_id(timeout=0.02):
                return
        admin.poll(0)
        if refusal := next(filter(None, map(_refusal, errors)), None):
            raise SketchwoodError(f"{failure}: {refusal}")
        if any(map(_is_summary, errors)) and any(map(_is_unreachable, errors)):
            return
    if any(map(_is_summary, errors)):
        raise SketchwoodError(f"{failure}: it closed the connection. {_what_is_missing(config)}")


def _refusal(error: KafkaError) -> str | None:
    for pattern, meaning in _REFUSALS.items():
        if match := re.search(pattern, error.str()):
            return meaning.format(*match.groups())
    return None


def _is_summary(error: KafkaError) -> bool:
    """All that librdkafka reports when a broker hangs up without a word."""
    return error.code() == KafkaError._ALL_BROKERS_DOWN


def _is_unreachable(error: KafkaError) -> bool:
    return error.code() == KafkaError._RESOLVE or bool(re.search("[Cc]onnect to ", error.str()))


def _what_is_missing(config: Mapping[str, Any]) -> str:
    tls = "If it needs TLS, set SKETCHWOOD_TLS=true."
    login = "If it needs a login, set the SKETCHWOOD_SASL_ or SKETCHWOOD_OAUTH_ variables."
    advice = {"PLAINTEXT": f"{tls} {login}", "SSL": login, "SASL_PLAINTEXT": tls}
    return advice.get(config["security.protocol"], "Check the port.")
