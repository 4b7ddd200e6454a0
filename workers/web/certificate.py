"""The certificate with which a worker serves TLS."""

import logging
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Self

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.kafka.security.environment import required, secret, setting, variables_set
from sketchwood.workers.kafka.security.tls import show_certificate

log = logging.getLogger(__name__)


class Certificate:
    """Its files are read again when they change, as they do at each renewal."""

    def __init__(self, file: str, key: str | None, password: str | None) -> None:
        self._file, self._key, self._password = file, key, password
        self._read_at = self._changed_at()
        self._context = self._load()

    @classmethod
    def from_environment(cls) -> Self | None:
        if not (given := variables_set("HTTPS_", ("CERT", "KEY", "KEY_PASSWORD", "KEY_PASSWORD_FILE"))):
            return None
        file = required("HTTPS_CERT", setting("HTTPS_CERT"), given[0])
        return cls(file, setting("HTTPS_KEY"), secret("HTTPS_KEY_PASSWORD"))

    def context(self) -> ssl.SSLContext:
        if (changed_at := self._changed_at()) != self._read_at:
            self._read_at = changed_at
            try:
                self._context = self._load()
            except SketchwoodError as error:
                log.warning("Keeping the last certificate: %s", error)
        return self._context

    def _changed_at(self) -> list[int]:
        with suppress(OSError):
            return [Path(file).stat().st_mtime_ns for file in (self._file, self._key) if file]
        return []

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        show_certificate(context, self._file, self._key, self._password, "HTTPS")
        return context
