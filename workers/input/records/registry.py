"""Confluent Schema Registry, through confluent-kafka's client."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from functools import cached_property
from time import monotonic
from typing import TYPE_CHECKING, Any

from sketchwood.schemas.errors import SketchwoodError

if TYPE_CHECKING:
    from confluent_kafka.schema_registry import Schema, SchemaRegistryClient

_NO_SUCH_SCHEMA = 40403
_TIMEOUT_S = 5
_UNKNOWN_FOR_S = 10  # brief, because a replica may learn of a new schema late


class RegistryUnavailableError(SketchwoodError):
    """The registry could not be asked for a schema. The records may be good, so try them again later."""


class UnknownSchemaError(ValueError):
    """The registry answered that it has no such schema."""


class Registry:
    def __init__(self, url: str, access: Mapping[str, str] | None = None) -> None:
        self._settings: dict[str, Any] = {
            "url": url,
            "timeout": _TIMEOUT_S,
            "max.retries": 0,
            **(access or {}),
        }
        self._subject: str | None = None
        self._unknown: set[str] = set()  # what the registry has lately denied having
        self._forget_at = 0.0
        self._address = re.sub(r"//[^/]*@", "//", url)
        if not url.startswith(("http://", "https://")):
            raise SketchwoodError(
                f'"{self._address}" is not a schema registry\'s URL. Start it with http(s)://'
            )

    def for_subject(self, subject: str) -> "Registry":
        """Schemas' numbers repeat between contexts, and a subject selects one."""
        narrowed = copy(self)
        narrowed._subject = subject
        return narrowed

    def schema(self, id: int | str, form: str | None = None) -> "Schema":
        """By its number or its GUID."""
        if isinstance(id, int):
            if subject := self._subject:
                with suppress(UnknownSchemaError):  # its producer may name subjects by another strategy
                    return self._ask(f"schema {id} of {subject}", lambda c: c.get_schema(id, subject, form))
            return self._ask(f"schema {id}", lambda client: client.get_schema(id, fmt=form))
        try:
            return self._ask(f"schema {id}", lambda client: client.get_schema_by_guid(id, fmt=form))
        except RegistryUnavailableError as error:
            if getattr(error.__cause__, "http_status_code", None) != 404:
                raise
        # An older registry knows no GUIDs. If it answers about numbers, that is the cause, and not an outage.
        self.check()
        raise self._note_unknown(f"schema {id}")

    def check(self) -> None:
        """Raises unless the registry answers us."""
        with suppress(UnknownSchemaError):
            self.schema(0)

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
        if monotonic() >= self._forget_at:
            self._unknown, self._forget_at = set(), monotonic() + _UNKNOWN_FOR_S
        if what in self._unknown:
            raise self._note_unknown(what)
        try:
            return request(self._client)
        except Exception as error:  # a refused login or a proxy's error page says nothing about the record
            if getattr(error, "error_code", None) == _NO_SUCH_SCHEMA:
                raise self._note_unknown(what) from error
            raise RegistryUnavailableError(
                f"cannot fetch {what} from the schema registry at {self._address}: {error}"
            ) from error

    def _note_unknown(self, what: str) -> UnknownSchemaError:
        self._unknown.add(what)
        return UnknownSchemaError(f"the registry has no {what}")

    @cached_property
    def _client(self) -> "SchemaRegistryClient":
        from confluent_kafka.schema_registry import SchemaRegistryClient

        return SchemaRegistryClient(self._settings)
