"""The demo's broker and worker processes. All of it is gone when the context ends."""

import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import TypeVar

import pyarrow as pa

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import load_pipeline
from sketchwood.workers.cli.demo import shop
from sketchwood.workers.client import Client
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.demo_broker import PARTITIONS, borrowed_broker, embedded_broker
from sketchwood.workers.kafka.sender import Sender

T = TypeVar("T")
_PATIENCE_S = 300


class Cluster:
    def __init__(self, stack: ExitStack, broker: str | None) -> None:
        self._folder = Path(stack.enter_context(TemporaryDirectory(prefix="sketchwood-demo-")))
        self._file = self._folder / "shop.toml"
        self._file.write_text(shop.PIPELINE.replace("NAME", f"demo-{token_hex(3)}"))
        self.pipeline = load_pipeline(self._file)
        kafka = embedded_broker(self.pipeline) if broker is None else borrowed_broker(self.pipeline, broker)
        self._connection: Connection = stack.enter_context(kafka)
        self._sender = Sender(self._connection)
        self._workers = [stack.enter_context(self._worker(0)), stack.enter_context(self._worker(1, "ingest"))]
        self.url = self.until(lambda: re.search(r"Listening on (\S+)", self._log(0)))[1]
        self.until(lambda: all("ingest role is running" in self._log(n) for n in range(2)))
        self.client = Client(self.pipeline, url=self.url)

    def send(self, stream: str, rows: pa.Table) -> None:
        """With only the fields that the stream declares."""
        declared, topic = self.pipeline.stream(stream).declared, self.pipeline.stream(stream).topic
        for number, record in enumerate(shop.as_records(rows.select(["ts", *declared]))):
            self._sender.send(topic, None, record, partition=number % PARTITIONS)

    def until(self, attempt: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + _PATIENCE_S
        while time.monotonic() < deadline and all(worker.poll() is None for worker in self._workers):
            self._sender.poll()
            with suppress(SketchwoodError):
                if result := attempt():
                    return result
            time.sleep(0.1)
        raise SketchwoodError(
            f"the demo's workers stopped or stalled. They said:\n{self._log(0)}{self._log(1)}"
        )

    def _log(self, number: int) -> str:
        return (self._folder / f"worker-{number}.log").read_text()

    @contextmanager
    def _worker(self, number: int, role: str | None = None) -> Iterator[subprocess.Popen[bytes]]:
        command = [sys.executable, "-m", "sketchwood.workers.cli", "worker", str(self._file)]
        command += ["--broker", self._connection.broker, "--state", str(self._folder / f"state-{number}")]
        command += ["--listen", "127.0.0.1:0", "--checkpoint-interval", "0.4", "--session-timeout", "6"]
        command += ["--standbys", "1"]  # the embedded broker drops old records, so no takeover may need them
        command += ["--log-format", "text"]  # whatever the environment says, since the log is searched
        with (self._folder / f"worker-{number}.log").open("wb") as log:
            worker = subprocess.Popen(command + (["--role", role] if role else []), stdout=log, stderr=log)
        try:
            yield worker
        finally:
            worker.kill()  # its state is about to be thrown away
            worker.wait()
