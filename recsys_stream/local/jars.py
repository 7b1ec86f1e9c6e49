"""Fetch Apache Kafka's jars with Maven, once, into the user's cache, so that `--kafka local` can start a broker."""

import os
from pathlib import Path

from recsys_stream.errors import ServiceError
from recsys_stream.local.process import Child
from recsys_stream.local.programs import JAVA, MAVEN, Announce, cached, locate, quiet
from recsys_stream.local.server import cause_in

KAFKA_VERSION = "4.2.0"

_POM = f"""\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>recsys-stream</groupId><artifactId>local-kafka</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""
_COPY_JARS = (
    "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
    "-DincludeScope=runtime",
    "-DoutputDirectory=jars",
)


def kafka_jars(announce: Announce = quiet) -> Path:
    """The folder of jars that make up the broker. The first call on a machine downloads them."""
    return cached(f"kafka-{KAFKA_VERSION}", lambda folder: _fetch(folder, announce)) / "jars"


def _fetch(folder: Path, announce: Announce) -> None:
    """Write a Maven project that depends only on Kafka, and have Maven copy its dependencies into `folder`/jars."""
    java = locate(JAVA, announce)
    maven = locate(MAVEN, announce)
    announce(f"Fetching Apache Kafka {KAFKA_VERSION} with Maven into {folder} (first run only)")
    (folder / "pom.xml").write_text(_POM)
    log = folder / "maven.log"
    command = [str(maven), "--batch-mode", "--quiet", "--strict-checksums", "--update-snapshots", *_COPY_JARS]
    # With an empty JAVA_HOME, Maven runs the first `java` on PATH.
    env = {"JAVA_HOME": "", "PATH": os.pathsep.join([str(java.parent), *os.get_exec_path()])}
    with Child(command, env=env, cwd=folder, log=log) as fetch:
        if fetch.wait() != 0:
            raise ServiceError(
                "cannot fetch Apache Kafka. Check the network and Maven's settings, or use a running broker with "
                f"--kafka HOST:PORT. From {log}:\n{cause_in(log)}"
            )
