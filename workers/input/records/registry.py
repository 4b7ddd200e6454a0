"""Confluent Schema Registry, through confluent-kafka's client."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sketchwood.schemas.errors import SketchwoodError

if TYPE_CHECKING:
    from confluent_kafka.schema_registry import Schema, SchemaRegistryClient

_NO_SUCH_SCHEMA = 40403
_TIMEOUT_S = 5


class RegistryUnavailableError(SketchwoodError):
    """The registry could not be asked for a schema. The records may be good, so try them again later."""


class UnknownSchemaError(ValueError):
    """The registry answered that it has no such schema."""


class Registry:
    def __init__(self, url: str, auth: str | None = None) -> None:
        self._settings: dict[str, Any] = {"url": url, "timeout": _TIMEOUT_S, "max.retries": 0}
        if auth:
            self._settings["basic.auth.user.info"] = auth
        self._address = re.sub(r"//[^/]*@", "//", url)
        if not url.startswith(("http://", "https://")):
            raise SketchwoodError(
                f'"{self._address}" is not a schema registry\'s URL. Start it with http(s)://'
            )

    def schema(self, id: int | str, form: str | None = None) -> "Schema":
        """By its number or its GUID."""
        if isinstance(id, int):
            return self._ask(f"schema {id}", lambda client: client.get_schema(id, fmt=form))
        try:
            return self._ask(f"schema {id}", lambda client: client.get_schema_by_guid(id, fmt=form))
        except RegistryUnavailableError as error:
            if getattr(error.__cause__, "http_status_code", None) != 404:
                raise
        # An older registry knows no GUIDs. If it answers about numbers, that is the cause, and not an outage.
        with suppress(UnknownSchemaError):
            self.schema(0)
        raise UnknownSchemaError(f"the registry has no schema {id}")

    def references(self, schema: "Schema", form: str | None = None) -> Iterator[tuple[str, "Schema"]]:
        """Every schema that this one needs, by name, each after those that it needs itself."""
        for reference in schema.references or ():
            needed = self._version(reference.subject, reference.version, form)
            yield from self.references(needed, form)
            yield str(reference.name), needed

    def register(self, subject: str, text: str, kind: str) -> int:
        from confluent_kafka.schema_registry import Schema, SchemaRegistryError

        try:
            return self._client.register_schema(subject, Schema(text, kind))
        except Exception as error:
            cause = error.error_message if isinstance(error, SchemaRegistryError) else error
            raise SketchwoodError(
                f'cannot register a schema for "{subject}" at {self._address}: {cause}'
            ) from error

    def _version(self, subject: Any, version: Any, form: str | None) -> "Schema":
        return self._ask(
            f'"{subject}"', lambda client: client.get_version(subject, version, True, form).schema
        )

    def _ask(self, what: str, request: Callable[["SchemaRegistryClient"], "Schema"]) -> "Schema":
        try:
            return request(self._client)
        except Exception as error:  # a refused login or a proxy's error page says nothing about the record
            if getattr(error, "error_code", None) == _NO_SUCH_SCHEMA:
                raise UnknownSchemaError(f"the registry has no {what}") from error
            raise RegistryUnavailableError(
                f"cannot fetch {what} from the schema registry at {self._address}: {error}"
            ) from error

    @cached_property
    def _client(self) -> "SchemaRegistryClient":
        from confluent_kafka.schema_registry import SchemaRegistryClient

        return SchemaRegistryClient(self._settings)
