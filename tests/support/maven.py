"""Jars from Maven Central, cached outside the checkout."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sketchwood" / "jars"


class NoJavaError(Exception):
    pass


def class_path(*artifacts):
    """The class path of `group:artifact:version`s and all that they need."""
    folder = CACHE / hashlib.sha256(" ".join(artifacts).encode()).hexdigest()[:16]
    for program in ["java"] if folder.exists() else ["java", "mvn"]:
        if not shutil.which(program):
            raise NoJavaError(f"`{program}` is not installed")
    if not folder.exists():
        _download(artifacts, folder)
    return str(folder / "*")


def _download(artifacts, folder):
    element = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
    dependencies = "".join(element.format(*artifact.split(":")) for artifact in artifacts)
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as work:
        Path(work, "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>sketchwood</groupId>"
            f"<artifactId>jars</artifactId><version>1</version><dependencies>{dependencies}</dependencies>"
            "</project>"
        )
        command = ["mvn", "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=jars"]
        maven = subprocess.run(command, cwd=work, capture_output=True, text=True)
        if maven.returncode:
            raise NoJavaError(f"Maven could not fetch {artifacts[0]}: {maven.stdout[-500:]}")
        Path(work, "jars").rename(folder)
