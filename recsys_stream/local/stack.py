"""Start and supervise a whole system on this machine, for `up` and `demo`.

A stack is the servers (Redis, and Kafka if asked for) and a child process for each part of the system: the worker, the
HTTP API and the retrain schedule. They start in that order, and stop in the reverse.
"""

import secrets
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import httpx

from recsys_stream.errors import ServiceError
from recsys_stream.local.kafka import SYSTEM_USER, WRITER, running_kafka
from recsys_stream.local.process import Child
from recsys_stream.local.programs import Announce, quiet
from recsys_stream.local.redis import make_private, running_redis
from recsys_stream.local.redis_acl import access_list
from recsys_stream.local.run_file import RunningSystem, remove_run_file, write_run_file
from recsys_stream.local.server import LOOPBACK, claim_port, sole_use
from recsys_stream.settings import LOCAL_KAFKA, ApiKeys, KafkaAccess, System
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.logins import with_login
from recsys_stream.storage.redis.workers import forget_stopped_processes
from recsys_stream.telemetry import log

USUAL_REDIS_PORT = 6379
USUAL_KAFKA_PORT = 9092
RETRAIN_NICENESS = 19
"""The lowest scheduling priority, so that training takes only the processor time that the worker leaves."""

# These times are judgements, not measurements.
_POLL_SECONDS = 0.05
_SLOW_START_SECONDS = 8.0
"""A start that takes longer is probably compiling, and the user is told so."""
_CRASH_LOOP_SECONDS = 20.0
"""A process that dies this soon after a restart waits about twice as long as last time before the next."""
_FIRST_BACKOFF_SECONDS = 0.25
_LONGEST_BACKOFF_SECONDS = 30.0

_FOLDERS_WITH_HISTORIES = ("snapshots", "kafka")
"""In the data folder. API keys would guard nothing if other users of the machine could read these."""
_APPLIED_ONCE = (
    "SETTINGS",
    "SCALE",
    "LIST_LENGTH",
    "MAX_LIST_AGE",
    "FORGET_AFTER",
    "UNDO_WINDOW",
    "ACCEPT_LOSS",
    "ADOPT_LOG",
)
"""The options that `prepare` acts on. The parts do not inherit them, or each restart would apply them again."""
_LOG_CHARACTERS_SHOWN = 2000


@dataclass(frozen=True)
class StackPlan:
    """What to start. A port of 0 is any free one, and None is the usual one if that is free."""

    system: System
    """With no Redis URL, a Redis is started. With `local` as its Kafka servers, so is Kafka."""
    host: str = LOOPBACK
    port: int = 0
    redis_port: int | None = 0
    kafka_port: int | None = 0
    retrain_every: float | None = None
    """In seconds. With None, no retrain schedule runs."""
    api_processes: int = 1
    keys: ApiKeys = field(default_factory=ApiKeys)
    log: Path | None = None
    """The file for the parts' output. With None, they share this process's."""

    @property
    def has_keys(self) -> bool:
        """Whether any API key is set. If so, the servers that are started ask for passwords too."""
        return bool(self.keys.write or self.keys.read)


@dataclass
class Stack:
    """A running system: how to connect to it, the URL of its API, and its processes by name, servers included."""

    system: System
    url: str
    parts: dict[str, Child]
    has_keys: bool

    def supervise(self, stop: threading.Event) -> None:
        """Restart any process that dies, with exponential backoff, until `stop` is set."""
        started_at = dict.fromkeys(self.parts, 0.0)
        backoff = dict.fromkeys(self.parts, 0.0)
        restart_at: dict[str, float] = {}
        while not stop.wait(_POLL_SECONDS):
            for name, part in self.parts.items():
                now = time.monotonic()
                if name not in restart_at and not part.alive():
                    backoff[name] = _next_backoff(backoff[name], lifetime=now - started_at[name])
                    restart_at[name] = now + backoff[name]
                    log.warning(f"{name} stopped; starting it again", exit_code=part.exit_code(), pause=backoff[name])
                if name in restart_at and restart_at[name] <= now:
                    del restart_at[name]
                    started_at[name] = now
                    self._restart(name)

    def update_run_file(self) -> None:
        """Record the addresses and the present process ids, for other commands on the same data folder."""
        pids = {name: part.pid for name, part in self.parts.items()}
        write_run_file(RunningSystem(self.system, self.url, pids, self.has_keys))

    def _restart(self, name: str) -> None:
        try:
            self.parts[name].start()
            self.update_run_file()
        except (ServiceError, OSError) as error:
            log.error(f"{name} did not start", cause=str(error))


@contextmanager
def running_stack(plan: StackPlan, prepare: Callable[[System], None], announce: Announce = quiet) -> Iterator[Stack]:
    """Start everything, and yield when it is ready. `prepare` runs once the servers are up, before the parts."""
    with ExitStack() as running:
        data_dir = running.enter_context(sole_use(plan.system.data_dir, "recsys-stream"))
        remove_run_file(data_dir)
        running.callback(remove_run_file, data_dir)
        port = claim_port(plan.port, "The API", "--port")
        system, processes = _start_servers(replace(plan.system, data_dir=data_dir), plan, running, announce)
        prepare(system)
        for name, part in _parts(system, plan, port).items():
            processes[name] = running.enter_context(part)
        stack = Stack(system, _api_url(plan.host, port), processes, plan.has_keys)
        stack.update_run_file()
        _await_ready(stack, plan.log, announce)
        yield stack


def environment(system: System) -> dict[str, str]:
    """The environment variables with which a command connects to this system."""
    kafka = system.kafka or KafkaAccess("")
    values = {
        "DATA_DIR": system.data_dir,
        "MODEL_STORE": system.model_store,
        "REDIS": system.redis,
        "NAMESPACE": system.namespace,
        "KAFKA": kafka.servers,
        **{f"KAFKA_{name.upper()}": value for name, value in vars(kafka).items() if name != "servers"},
        **{f"REGISTRY_{name.upper()}": value for name, value in vars(system.registry).items()},
    }
    return {f"RECSYS_{name}": str(value or "") for name, value in values.items()}


def _next_backoff(last: float, lifetime: float) -> float:
    """The seconds to wait before restarting a process that died after `lifetime` seconds."""
    if lifetime >= _CRASH_LOOP_SECONDS:
        return 0.0
    return min(2 * last + _FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS)


def _start_servers(
    system: System, plan: StackPlan, running: ExitStack, announce: Announce
) -> tuple[System, dict[str, Child]]:
    """Start the servers that the user has not brought. Returns the system with their addresses, and their processes."""
    servers: dict[str, Child] = {}
    if plan.has_keys:
        for name in _FOLDERS_WITH_HISTORIES:
            make_private(system.data_dir / name)
    if not system.redis:
        servers["redis"], url = _start_redis(system, plan, running, announce)
        system = replace(system, redis=url)
    if system.kafka and system.kafka.servers == LOCAL_KAFKA:
        servers["kafka"], access = _start_kafka(system, plan, running, announce)
        system = replace(system, kafka=access)
    return system, servers


def _start_redis(system: System, plan: StackPlan, running: ExitStack, announce: Announce) -> tuple[Child, str]:
    """Returns the process, and the URL with which the system's own parts log in."""
    password = secrets.token_hex()
    redis = running_redis(
        system.data_dir / "redis",
        _choose_port(plan.redis_port, USUAL_REDIS_PORT),
        announce,
        # Where Redis holds the log too, each acknowledgement waits for an fsync, so that must not wait for a timer.
        fsync="everysec" if system.kafka else "always",
        access_list=access_list(plan.keys, password, system.namespace) if plan.has_keys else None,
    )
    server = running.enter_context(redis)
    url = with_login(server.url, "default", password) if plan.has_keys else server.url
    store = Store.connect(url, system.namespace)
    forget_stopped_processes(store)  # Their owners died with the last run.
    return server, url


def _start_kafka(system: System, plan: StackPlan, running: ExitStack, announce: Announce) -> tuple[Child, KafkaAccess]:
    """Returns the process, and the address and login for the system's own parts."""
    passwords = {SYSTEM_USER: secrets.token_hex()} if plan.has_keys else {}
    if plan.keys.write:
        passwords[WRITER] = plan.keys.write
    port = _choose_port(plan.kafka_port, USUAL_KAFKA_PORT)
    broker = running.enter_context(running_kafka(system.data_dir / "kafka", port, announce, passwords))
    if plan.has_keys:
        return broker, KafkaAccess(broker.address, SYSTEM_USER, passwords[SYSTEM_USER])
    return broker, KafkaAccess(broker.address)


def _choose_port(asked: int | None, usual: int) -> int:
    """The port that was asked for, or else the usual one if it is free, or else 0 for any."""
    if asked is not None:
        return asked
    try:
        return claim_port(usual, name="", option="")
    except ServiceError:
        return 0


def part_of(system: System, keys: ApiKeys, *arguments: str, log: Path | None = None, niceness: int = 0) -> Child:
    """A command's process, not yet started. Secrets travel in the environment, as anybody can read a command line."""
    env = environment(system)
    env["RECSYS_API_KEY"] = keys.write or ""
    env["RECSYS_READ_KEY"] = keys.read or ""
    env |= {f"RECSYS_{name}": "" for name in _APPLIED_ONCE}
    return Child([sys.executable, "-P", "-m", "recsys_stream", *arguments], env, log, niceness=niceness)


def _parts(system: System, plan: StackPlan, port: int) -> dict[str, Child]:
    """The parts' processes, not yet started."""
    part = partial(part_of, system, plan.keys, log=plan.log)
    parts = {
        "worker": part("worker"),
        "api": part(
            "serve", f"--host={plan.host}", f"--port={port}", f"--processes={plan.api_processes}", "--after-worker"
        ),
    }
    if plan.retrain_every is not None:
        parts["retrain"] = part("retrain", f"--every={plan.retrain_every:f}", niceness=RETRAIN_NICENESS)
    return parts


def _api_url(listen_host: str, port: int) -> str:
    """Where this machine reaches the API. One that listens on every address is reached on loopback."""
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(listen_host, listen_host)
    is_ipv6 = ":" in host
    return f"http://[{host}]:{port}" if is_ipv6 else f"http://{host}:{port}"


def _await_ready(stack: Stack, log_file: Path | None, announce: Announce) -> None:
    """Return when the API reports ready. Raise if any process dies first."""
    began = time.monotonic()
    announced = False
    with httpx.Client(trust_env=False) as client:
        while not _is_ready(client, stack.url):
            for name, part in stack.parts.items():
                if not part.alive():
                    raise _start_failure(name, log_file)
            if not announced and time.monotonic() - began > _SLOW_START_SECONDS:
                announce("Still starting. The first start compiles the numerical code, which can take a minute.")
                announced = True
            time.sleep(_POLL_SECONDS)


def _start_failure(name: str, log_file: Path | None) -> ServiceError:
    if log_file is None:
        return ServiceError(f"the {name} stopped while starting; see its message above")
    last_output = log_file.read_text(errors="replace")[-_LOG_CHARACTERS_SHOWN:]
    return ServiceError(f"the {name} stopped while starting:\n{last_output}")


def _is_ready(client: httpx.Client, url: str) -> bool:
    try:
        return client.get(f"{url}/readyz").is_success
    except httpx.TransportError:
        return False
