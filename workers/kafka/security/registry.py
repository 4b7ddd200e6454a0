"""TLS and logins towards the schema registry, as confluent-kafka's client names them."""

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.kafka.security.environment import PREFIX, required, secret, setting, variables_set
from sketchwood.workers.kafka.security.tls import show_certificate, trusting

_SECRETS = ("AUTH", "TOKEN", "KEY_PASSWORD")
_VARIABLES = ("URL", "CA", "CERT", "KEY", "CLUSTER", "POOL", *_SECRETS, *(f"{s}_FILE" for s in _SECRETS))


def registry_access_from_environment() -> dict[str, str]:
    variables_set("REGISTRY_", _VARIABLES)
    ca, certificate, key = setting("REGISTRY_CA"), setting("REGISTRY_CERT"), setting("REGISTRY_KEY")
    login, token, password = (secret(f"REGISTRY_{name}") for name in _SECRETS)
    if login and token:
        raise SketchwoodError(f"set {PREFIX}REGISTRY_AUTH or {PREFIX}REGISTRY_TOKEN, not both.")
    if key or password:
        required("REGISTRY_CERT", certificate, "the registry's client key")
    if ca or certificate:  # the client's own errors would read as an outage
        context = trusting(ca, "REGISTRY_CA")
        if certificate:
            show_certificate(context, certificate, key, password, "REGISTRY")
    access = {
        "basic.auth.user.info": login,
        "ssl.ca.location": ca,
        "ssl.certificate.location": certificate,
        "ssl.key.location": key,
        "ssl.key.password": password,
    }
    if token:
        if not (token.isascii() and token.isprintable()):
            raise SketchwoodError(f"{PREFIX}REGISTRY_TOKEN has characters that no header can hold.")
        access |= {
            "bearer.auth.credentials.source": "STATIC_TOKEN",
            "bearer.auth.token": token,
            "bearer.auth.logical.cluster": setting("REGISTRY_CLUSTER") or "",
            "bearer.auth.identity.pool.id": setting("REGISTRY_POOL"),
        }
    return {name: value for name, value in access.items() if value is not None}
