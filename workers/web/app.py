"""Puts the routes together, behind the checks that every request passes."""

import asyncio
import logging

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from sketchwood.schemas.errors import LostDataError, SketchwoodError
from sketchwood.schemas.text import printable
from sketchwood.workers.client.models import NoModelError
from sketchwood.workers.kafka.query import NotReadyError
from sketchwood.workers.kafka.worker import Worker
from sketchwood.workers.web import api, metrics, page, predict, probes, status
from sketchwood.workers.web.access import Access, add_browser_rules
from sketchwood.workers.web.connections import Connections
from sketchwood.workers.web.lanes import BusyError
from sketchwood.workers.web.limits import IDLE_S, RUNNING, Limits
from sketchwood.workers.web.query_queue import QueryQueue
from sketchwood.workers.web.routing import CONNECTIONS, QUERIES, WORKER, check_parameters, reply, route_of

log = logging.getLogger(__name__)


def build_api(worker: Worker, access: Access) -> web.Application:
    measures = metrics.Metrics(worker)
    middlewares = [measures.time_request, _errors_as_json, access.check, check_parameters, Limits().admit]
    app = web.Application(middlewares=middlewares)
    app[WORKER], app[metrics.METRICS], app[predict.MODELS] = worker, measures, {}
    app[probes.HAS_BEEN_READY] = asyncio.Event()
    app[CONNECTIONS] = Connections(IDLE_S)
    app[QUERIES] = QueryQueue(heavy_at_once=1 if worker.jobs else RUNNING)  # agents need the rest of the CPU
    for module in (api, metrics, page, predict, probes, status):
        app.add_routes(module.routes)
    app.on_response_prepare.append(add_browser_rules)
    return app


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (NotReadyError, NoModelError, LostDataError) as error:
        return _error(str(error), 503)
    except BusyError as error:
        response = _error(str(error), 429)
        response.headers["Retry-After"] = "1"
        return response
    except SketchwoodError as error:
        return _error(str(error), 400)
    except (msgspec.DecodeError, UnicodeDecodeError, web.RequestPayloadError) as error:
        return _error(f"cannot read the request: {error}", 400)
    except web.HTTPError as error:
        response = _error(error.text or error.reason, error.status)
        response.headers.update({k: v for k, v in error.headers.items() if k != "Content-Type"})
        return response
    except ConnectionError:
        return _error("the request was cut short.", 400)
    except Exception:
        log.exception("Failed to answer %s", route_of(request))
        return _error("the worker failed to answer. Its log says why.", 500)


def _error(message: str, code: int) -> web.Response:
    """Messages quote what was sent, and clients print them."""
    return reply({"error": "\n".join(map(printable, message.split("\n")))}, code)
