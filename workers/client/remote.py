"""Answers from a worker, over HTTP."""

from http.client import HTTPException, HTTPMessage
from ssl import SSLCertVerificationError
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

import msgspec

from sketchwood.schemas.answers import Answer
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.parameters import Parameters
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.client.backend import StoredModel
from sketchwood.workers.client.token import bearer_token
from sketchwood.workers.kafka.security.environment import setting
from sketchwood.workers.kafka.security.tls import trusting

_TIMEOUT_S = 120


class Remote:
    """With a pipeline, it makes sure that the worker runs that one. With none, it takes the worker's."""

    def __init__(self, pipeline: Pipeline | None, url: str, token: str | None) -> None:
        self._pipeline = pipeline
        self._fetched: dict[str, ModelDefinition] = {}
        self._token = bearer_token(token)
        self._url = url.rstrip("/") if "://" in url else f"http://{url.rstrip('/')}"
        if not self._url.startswith(("http://", "https://")):
            raise SketchwoodError(f'"{url}" is not a worker\'s address. Write it as http://HOST:PORT.')
        self._trusted = trusting(setting("URL_CA"), "URL_CA") if self._url.startswith("https") else None

    def query(self, sql: str, parameters: Parameters) -> Answer:
        body = {"sql": sql, "parameters": parameters} if parameters else {"sql": sql}
        answer: Answer = self._decode(self._request("/query", body)[0], Answer)
        return answer

    def definition(self, model: str) -> ModelDefinition:
        if self._pipeline is not None:
            return self._pipeline.model(model)
        if model not in self._fetched:
            body, _ = self._request(f"/models/{quote(model, safe='')}/definition")
            self._fetched[model] = self._decode(body, ModelDefinition)
        return self._fetched[model]

    def describe(self, model: str) -> dict[str, Any]:
        description: dict[str, Any] = self._decode(self._request(f"/models/{quote(model, safe='')}")[0], dict)
        return description

    def stored_model(self, model: str, *, served: bool = False) -> StoredModel:
        definition = self.definition(model)
        body, headers = self._request(f"/models/{model}/bytes?served={served}")
        if headers["Sketchwood-Definition"] != definition.id.hex():
            raise SketchwoodError(f"{definition} is defined otherwise in the pipeline file of {self._url}.")
        return StoredModel(int(headers["Sketchwood-Model-Version"]), body or None)

    def _request(self, path: str, body: object = None) -> tuple[bytes, HTTPMessage]:
        headers = {"Content-Type": "application/json"}
        if self._pipeline is not None:
            headers["Sketchwood-Pipeline"] = self._pipeline.name
        try:
            request = Request(self._url + path, None if body is None else msgspec.json.encode(body), headers)
            if self._token:
                request.add_unredirected_header("Authorization", f"Bearer {self._token}")
            with urlopen(request, timeout=_TIMEOUT_S, context=self._trusted) as response:
                return response.read(), response.headers
        except HTTPError as error:
            raise SketchwoodError(self._decode(error.read(), dict).get("error", str(error))) from error
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, SSLCertVerificationError):
                cause = f"its certificate is not trusted ({cause.verify_message}). Check SKETCHWOOD_URL_CA."
            raise SketchwoodError(f"cannot reach {self._url}: {cause}") from error

    def _decode(self, body: bytes, expected: type) -> Any:
        try:
            return msgspec.json.decode(body, type=expected, dec_hook=_parsed)
        except msgspec.DecodeError as error:
            raise SketchwoodError(f"{self._url} does not answer as a Sketchwood worker does.") from error


def _parsed(setting: Any, written: str) -> Any:
    return setting.parse(written)
