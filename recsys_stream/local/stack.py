"""A whole system on this machine: its servers, and a process for each part."""

import secrets
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import httpx

from recsys_stream.errors import ServiceError
from recsys_stream.local import notice
from recsys_stream.local.kafka import SYSTEM_USER, WRITER, running_kafka
from recsys_stream.local.process import Child
from recsys_stream.local.programs import Announce, quiet
from recsys_stream.local.redis import make_private, running_redis
from recsys_stream.local.redis_acl import access_list
from recsys_stream.local.server import LOOPBACK, claim_port, sole_use
from recsys_stream.settings import LOCAL_KAFKA, ApiKeys, KafkaAccess, System
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.logins import with_login
from recsys_stream.telemetry import log

USUAL_REDIS_PORT = 6379
USUAL_KAFKA_PORT = 9092
_LOOK_SECONDS = 0.05
_SLOW_START_SECONDS = 8.0
# A part that dies young waits longer each time before it is started again.
_YOUNG_SECONDS = 20.0
_LONGEST_PAUSE = 30.0
RETRAIN_NICENESS = 19
# In the data folder. Keys would guard nothing if other users of the machine could read these.
_FOLDERS_WITH_HISTORIES = ("snapshots", "kafka")


@dataclass(frozen=True)
class Plan:
    """What to start. A port of 0 is any free one, and None is the usual one if that is free."""

    system: System
    """With no Redis URL, a Redis is started. With `local` as its servers, so is Kafka."""
    host: str = LOOPBACK
    port: int = 0
    redis_port: int | None = 0
    kafka_port: int | None = 0
    retrain_every: float | None = None
    keys: ApiKeys = field(default_factory=ApiKeys)
    log: Path | None = None


@dataclass
class Stack:
    system: System
    url: str
    parts: dict[str, Child]

    def supervise(self, stop: threading.Event) -> None:
        """Start again whatever dies, until told to stop."""
        started = dict.fromkeys(self.parts, 0.0)
        pauses = dict.fromkeys(self.parts, 0.0)
        due = dict[str, float]()
        while not stop.wait(_LOOK_SECONDS):
            for name, part in self.parts.items():
                now = time.monotonic()
                if name not in due and not part.alive():
                    young = now - started[name] < _YOUNG_SECONDS
                    pauses[name] = min(2 * pauses[name] + 0.25, _LONGEST_PAUSE) if young else 0.0
                    due[name] = now + pauses[name]
                    log.warning(f"{name} stopped; starting it again", exit_code=part.exit_code(), pause=pauses[name])
                if due.get(name, float("inf")) <= now:
                    del due[name]
                    started[name] = now
                    self._restart(name)

    def announce(self) -> None:
        notice.post(notice.Notice(self.system, self.url, {name: part.pid for name, part in self.parts.items()}))

    def _restart(self, name: str) -> None:
        try:
            self.parts[name].start()
            self.announce()
        except (ServiceError, OSError) as error:
            log.error(f"{name} did not start", cause=str(error))


@contextmanager
def running_stack(plan: Plan, prepare: Callable[[System], None], announce: Announce = quiet) -> Iterator[Stack]:
    """Start everything, and yield when it is ready. `prepare` runs once the servers are up, before the parts."""
    with ExitStack() as running:
        data_dir = running.enter_context(sole_use(plan.system.data_dir, "recsys-stream"))
        notice.withdraw(data_dir)
        running.callback(notice.withdraw, data_dir)
        port = claim_port(plan.port, "The API", "--port")
        system, parts = _start_servers(replace(plan.system, data_dir=data_dir), plan, running, announce)
        prepare(system)
        for name, part in _parts(system, plan, port).items():
            parts[name] = running.enter_context(part)
        host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(plan.host, plan.host)
        stack = Stack(system, f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}", parts)
        stack.announce()
        _await_ready(stack, plan.log, announce)
        yield stack


def _start_servers(
    system: System, plan: Plan, running: ExitStack, announce: Announce
) -> tuple[System, dict[str, Child]]:
    servers: dict[str, Child] = {}
    has_keys = bool(plan.keys.write or plan.keys.read)
    if has_keys:
        for name in _FOLDERS_WITH_HISTORIES:
            make_private(system.data_dir / name)
    if not system.redis:
        port = _choose(plan.redis_port, USUAL_REDIS_PORT)
        folder = system.data_dir / "redis"
        password = secrets.token_hex()
        acl = access_list(plan.keys, password, system.namespace) if has_keys else None
        # Where Redis holds the log too, each acknowledgement waits for an fsync, so that must not wait for a timer.
        redis = running_redis(folder, port, announce, fsync="everysec" if system.kafka else "always", access_list=acl)
        servers["redis"] = server = running.enter_context(redis)
        system = replace(system, redis=with_login(server.url, "default", password) if has_keys else server.url)
        store = Store.connect(system.redis, system.namespace)
        store.redis.delete(store.keys.workers, store.keys.retrain_lock)  # Their owners died with the last run.
    if system.kafka and system.kafka.servers == LOCAL_KAFKA:
        passwords = {SYSTEM_USER: secrets.token_hex()} if has_keys else {}
        if plan.keys.write:
            passwords[WRITER] = plan.keys.write
        port = _choose(plan.kafka_port, USUAL_KAFKA_PORT)
        kafka = running_kafka(system.data_dir / "kafka", port, announce, passwords)
        servers["kafka"] = broker = running.enter_context(kafka)
        access = KafkaAccess(broker.address, SYSTEM_USER if has_keys else None, passwords.get(SYSTEM_USER))
        system = replace(system, kafka=access)
    return system, servers


def _choose(port: int | None, usual: int) -> int:
    try:
        return claim_port(usual, "", "") if port is None else port
    except ServiceError:
        return 0


def _parts(system: System, plan: Plan, port: int) -> dict[str, Child]:
    """Secrets travel in the environment, as anybody can read a command line."""
    env = environment(system) | {"RECSYS_API_KEY": plan.keys.write or "", "RECSYS_READ_KEY": plan.keys.read or ""}
    # `prepare` has acted on these. A part that is started again must not do so once more.
    used_once = "SETTINGS", "SCALE", "LIST_LENGTH", "MAX_LIST_AGE", "UNDO_WINDOW", "ACCEPT_LOSS", "ADOPT_LOG"
    env |= {f"RECSYS_{name}": "" for name in used_once}

    def part(*arguments: str, niceness: int = 0) -> Child:
        return Child([sys.executable, "-P", "-m", "recsys_stream", *arguments], env, plan.log, niceness=niceness)

    parts = {"worker": part("worker"), "api": part("serve", f"--host={plan.host}", f"--port={port}", "--after-worker")}
    if plan.retrain_every is not None:
        parts["retrain"] = part("retrain", f"--every={plan.retrain_every:f}", niceness=RETRAIN_NICENESS)
    return parts


def environment(system: System) -> dict[str, str]:
    """The variables with which a command joins this system."""
    kafka = system.kafka or KafkaAccess("")
    values = {
        "DATA_DIR": system.data_dir,
        "MODEL_STORE": system.model_store,
        "REDIS": system.redis,
        "NAMESPACE": system.namespace,
        "KAFKA": kafka.servers,
        **{f"KAFKA_{name.upper()}": value for name, value in vars(kafka).items() if name != "servers"},
    }
    return {f"RECSYS_{name}": str(value or "") for name, value in values.items()}


def _await_ready(stack: Stack, log_file: Path | None, announce: Announce) -> None:
    began = time.monotonic()
    told = False
    with httpx.Client(trust_env=False) as client:
        while not _is_ready(client, stack.url):
            for name, part in stack.parts.items():
                if not part.alive():
                    said = (
                        f":\n{log_file.read_text(errors='replace')[-2000:]}" if log_file else "; see its message above"
                    )
                    raise ServiceError(f"the {name} stopped while starting{said}")
            if not told and time.monotonic() - began > _SLOW_START_SECONDS:
                announce("Still starting. The first start compiles the kernels, which takes about a minute.")
                told = True
            time.sleep(_LOOK_SECONDS)


def _is_ready(client: httpx.Client, url: str) -> bool:
    try:
        return client.get(f"{url}/readyz").is_success
    except httpx.TransportError:
        return False
