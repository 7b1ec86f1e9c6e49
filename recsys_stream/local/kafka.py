"""Run a real Apache Kafka on loopback, for `--kafka local`: one process that is both broker and controller (KRaft)."""

import base64
import json
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from recsys_stream.errors import ServiceError
from recsys_stream.local.jars import kafka_jars
from recsys_stream.local.process import Child
from recsys_stream.local.programs import JAVA, Announce, locate, quiet
from recsys_stream.local.server import LOOPBACK, Server, cause_in, claim_port, sole_use

SINGLE_BROKER = {
    # A mistyped topic is an error, rather than a new topic with one partition.
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    # With no replica to fall back on, an acknowledgement has to mean that the record is on disk.
    "log.flush.interval.messages": "1",
    "offsets.topic.num.partitions": "1",
    "offsets.topic.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
}
"""The settings of a one-broker cluster that its clients depend on. docker-compose.yml has the same ones."""

SYSTEM_USER = "system"
"""Where API keys are set, the login of the system's own parts. Its password is new at each start."""
WRITER = "writer"
"""The login of apps, whose password is the write key."""

_PORT_OPTION = "--kafka-port"
_CONFIG_FILE = "server.properties"
# Relative to the server's folder, so that no character of the user's path needs escaping and the folder can move.
_DATA_FOLDER = "data"
_PROCESS_SETTINGS = {
    "node.id": "1",
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "log.dirs": _DATA_FOLDER,
    "log.cleaner.dedupe.buffer.size": str(16 << 20),
    # Start-up waits for heartbeats, and after a kill for the old session to lapse.
    "broker.heartbeat.interval.ms": "250",
    "broker.session.timeout.ms": "3000",
}
_JAVA_OPTIONS = (
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:+ExitOnOutOfMemoryError",
    "-XX:TieredStopAtLevel=1",  # The optimising compiler would take cores from the worker.
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd HH:mm:ss.SSS",
)
_JAVA_ENV = {"LC_ALL": "C.UTF-8"}  # Java decodes file names by the locale.


class LocalKafka(Server):
    """The process of a Kafka broker on this machine."""

    @property
    def address(self) -> str:
        """Its bootstrap address, as HOST:PORT."""
        return f"{LOOPBACK}:{self.port}"


@contextmanager
def running_kafka(
    folder: Path, port: int = 0, announce: Announce = quiet, passwords: Mapping[str, str] | None = None
) -> Iterator[LocalKafka]:
    """Run Kafka on `folder`, with the topics that it held before. Port 0 picks a free one.

    With `passwords`, by user, clients must log in by SASL/PLAIN. The broker itself logs in as SYSTEM_USER.
    """
    with sole_use(folder, "Kafka") as folder:
        port = claim_port(port, "Kafka", _PORT_OPTION)
        java = [str(locate(JAVA, announce)), *_JAVA_OPTIONS, "-cp", str(kafka_jars(announce) / "*")]
        (folder / _CONFIG_FILE).write_text(_config(port, passwords))
        if not (folder / _DATA_FOLDER / "meta.properties").exists():
            _format_storage(folder, java)
        with LocalKafka(
            [*java, "kafka.Kafka", _CONFIG_FILE],
            name="Kafka",
            port=port,
            port_option=_PORT_OPTION,
            ready_line="Kafka Server started",
            env=_JAVA_ENV,
            cwd=folder,
            log=folder / "kafka.log",
            grace=30.0,
        ) as server:
            yield server


def _config(port: int, passwords: Mapping[str, str] | None) -> str:
    """The content of server.properties. The controller gets a free port of its own."""
    controller_port = port
    while controller_port == port:
        controller_port = claim_port(0, "Kafka", _PORT_OPTION)
    addresses = {
        "listeners": f"PLAINTEXT://{LOOPBACK}:{port},CONTROLLER://{LOOPBACK}:{controller_port}",
        "advertised.listeners": f"PLAINTEXT://{LOOPBACK}:{port}",
        # A static quorum: a dynamic one stores its address with the data, and the next start has another port.
        "controller.quorum.voters": f"1@{LOOPBACK}:{controller_port}",
    }
    settings = _PROCESS_SETTINGS | SINGLE_BROKER | addresses
    if passwords:
        settings |= _sasl_settings(passwords)
    return "".join(f"{name}={value}\n" for name, value in settings.items())


def _sasl_settings(passwords: Mapping[str, str]) -> dict[str, str]:
    """The settings that make both listeners ask for a password."""
    options = {"username": SYSTEM_USER, "password": passwords[SYSTEM_USER]}
    options |= {f"user_{user}": password for user, password in passwords.items()}
    quoted = " ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in options.items())
    # A properties file takes the same escapes as a JSON string.
    module = json.dumps(f"org.apache.kafka.common.security.plain.PlainLoginModule required {quoted};")[1:-1]
    return {
        "listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
        "inter.broker.listener.name": "PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        "sasl.mechanism.controller.protocol": "PLAIN",
        "listener.name.plaintext.plain.sasl.jaas.config": module,
        "listener.name.controller.plain.sasl.jaas.config": module,
    }


def _format_storage(folder: Path, java: list[str]) -> None:
    """Give a new data folder a cluster id, without which Kafka does not start."""
    cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
    command = [*java, "kafka.tools.StorageTool", "format", f"--config={_CONFIG_FILE}", f"--cluster-id={cluster}"]
    log = folder / "format.log"
    with Child(command, env=_JAVA_ENV, cwd=folder, log=log) as tool:
        if tool.wait() != 0:
            raise ServiceError(f"Kafka cannot prepare {folder / _DATA_FOLDER}. From {log}:\n{cause_in(log)}")
