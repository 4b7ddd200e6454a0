"""Logging in to the brokers, with a password, an OAuth token or AWS IAM."""

from dataclasses import dataclass, field
from typing import Any

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.kafka.security import aws_iam, oauth, tokens
from sketchwood.workers.kafka.security.environment import PREFIX, required, secret, setting, variables_set

_PASSWORD_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_VARIABLES = ("MECHANISM", "USERNAME", "PASSWORD", "PASSWORD_FILE")


@dataclass(frozen=True)
class Password:
    mechanism: str
    username: str
    password: str = field(repr=False)

    def client_config(self) -> dict[str, Any]:
        return {
            "sasl.mechanism": self.mechanism,
            "sasl.username": self.username,
            "sasl.password": self.password,
        }


Login = Password | tokens.TokenLogin


def login_from_environment() -> Login | None:
    of_sasl, of_oauth = variables_set("SASL_", _VARIABLES), variables_set("OAUTH_", oauth.VARIABLES)
    if not of_sasl and not of_oauth:
        return None
    mechanism = (setting("SASL_MECHANISM") or (tokens.MECHANISM if of_oauth else "")).upper()
    if mechanism not in (choices := (*_PASSWORD_MECHANISMS, tokens.MECHANISM, aws_iam.MECHANISM)):
        raise SketchwoodError(f"set {PREFIX}SASL_MECHANISM to one of {', '.join(choices)}.")
    unused = [] if mechanism == tokens.MECHANISM else of_oauth
    if mechanism not in _PASSWORD_MECHANISMS:
        unused += [name for name in of_sasl if "MECHANISM" not in name]
    if unused:
        raise SketchwoodError(f"{unused[0]} is set, but a login by {mechanism} does not use it.")
    if mechanism == tokens.MECHANISM:
        return oauth.OAuth.from_environment()
    if mechanism == aws_iam.MECHANISM:
        return aws_iam.AwsIam()
    username = required("SASL_USERNAME", setting("SASL_USERNAME"), mechanism)
    return Password(mechanism, username, required("SASL_PASSWORD", secret("SASL_PASSWORD"), mechanism))
