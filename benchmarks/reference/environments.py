"""What the peers need beyond the `benchmarks` extra, built on first use in the user's cache folder."""

import hashlib
import subprocess
import sys
from functools import cache
from pathlib import Path

from tests.support.broker import KAFKA_VERSION
from tests.support.maven import CACHE, class_path

QUIX = ("quixstreams==3.28.1", "river==0.28.0", "datasketches==5.2.0", "msgspec==0.23.0")
STREAMS = (
    f"org.apache.kafka:kafka-streams:{KAFKA_VERSION}",
    "org.apache.datasketches:datasketches-java:7.0.1",
    "nz.ac.waikato.cms.moa:moa:2024.07.0",
    "org.msgpack:jackson-dataformat-msgpack:0.9.9",
    "org.slf4j:slf4j-simple:1.7.36",
)


@cache
def python_with(name, *packages):
    """An environment of its own: Quix Streams caps confluent-kafka below our version, and chdb is large."""
    folder = _folder(name, " ".join([sys.version, *packages]))
    python, installed = folder / "bin" / "python", folder / "installed"
    if not installed.exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True, stdout=sys.stderr)
        installed.touch()
    return python


@cache
def streams_java():
    """The command that starts the Kafka Streams peer. It is compiled here, outside the measurement."""
    source, jars = Path(__file__).parent / "peers" / "Streams.java", class_path(*STREAMS)
    folder = _folder("streams", jars + source.read_text())
    if not (folder / "Streams.class").exists():
        subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", folder, source], check=True)
    return [
        "java",
        "--add-modules=jdk.incubator.foreign",  # DataSketches 7 needs it on Java 17
        "-XX:+UseSerialGC",  # the collector that uses the least CPU
        "-Xms1g",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        *("-cp", f"{folder}:{jars}", "Streams"),
    ]


def _folder(name, contents):
    return CACHE.parent / "peers" / f"{name}-{hashlib.sha256(contents.encode()).hexdigest()[:16]}"
