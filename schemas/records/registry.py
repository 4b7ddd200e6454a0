"""Confluent Schema Registry."""

from sketchwood.schemas.errors import SketchwoodError


class RegistryUnavailableError(SketchwoodError):
    """The registry gave no verdict on a schema. The records may be good, so try them again later."""


class Registry:
    def __init__(self, url: str, auth: str | None = None) -> None:
        self.url = url
        self._auth = auth
