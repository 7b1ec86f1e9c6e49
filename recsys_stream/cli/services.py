"""The commands that keep running: `up`, and the `worker` and `serve` that it starts as child processes.

The retrain schedule, which `up` starts too, is `retrain --every` in `data`.
"""

import os
import time
from contextlib import suppress
from typing import Annotated

import typer

from recsys_stream.cli.options import ConfigChanges, api_keys, described_system, expand, running_system, shared_settings
from recsys_stream.cli.startup import prepare_service, prepare_system
from recsys_stream.cli.terminal import interrupt_on_sigterm, say, stop_signal
from recsys_stream.errors import InputError
from recsys_stream.settings import ApiKeys, System, parse_duration

Host = Annotated[str, typer.Option(help="The address to listen on. Any but loopback needs --api-key.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port of the HTTP API.")]
AcceptLoss = Annotated[bool, typer.Option("--accept-loss", help="Go on without records that the log has lost.")]
AdoptLog = Annotated[
    bool, typer.Option("--adopt-log", help="Move the system to this log: another cluster, or another system's topics.")
]
_LOOPBACK = "127.0.0.1"
_PORT = 8000
_POLL_SECONDS = 0.05


@expand("system", described_system)
@expand("changes", shared_settings)
@expand("keys", api_keys)
def up(
    system: System,
    changes: ConfigChanges,
    keys: ApiKeys,
    host: Host = _LOOPBACK,
    port: Port = _PORT,
    redis_port: Annotated[int | None, typer.Option(help="For the Redis that is started; 6379 if that is free.")] = None,
    kafka_port: Annotated[int | None, typer.Option(help="For a local Kafka; 9092 if that is free.")] = None,
    retrain_every: Annotated[str, typer.Option(help="How often to retrain on new events, or 'never'.")] = "1h",
    accept_loss: AcceptLoss = False,
    adopt_log: AdoptLog = False,
) -> None:
    """Run everything in the foreground: the worker, the HTTP API, the retrain schedule and any local servers."""
    from recsys_stream.local.stack import StackPlan, running_stack
    from recsys_stream.storage.redis.connection import without_secrets
    from recsys_stream.telemetry import configure_logging

    keys.check_for(host)
    if system.redis and redis_port is not None:
        raise InputError("--redis-port is for the Redis that `up` starts, and --redis for your own: give only one")
    every = None if retrain_every == "never" else parse_duration(retrain_every)
    plan = StackPlan(
        system, host=host, port=port, redis_port=redis_port, kafka_port=kafka_port, retrain_every=every, keys=keys
    )

    def prepare(started: System) -> None:
        prepare_system(started, changes, accept_loss=accept_loss, adopt_log=adopt_log)

    configure_logging("up")
    interrupt_on_sigterm()
    with suppress(KeyboardInterrupt), running_stack(plan, prepare, announce=say) as stack:
        stop = stop_signal()
        log = f"Kafka at {stack.system.kafka.servers}" if stack.system.kafka else "a Redis Stream"
        say(f"Ready. Ctrl-C stops everything.\n  HTTP   {stack.url}\n  Redis  {without_secrets(stack.system.redis)}")
        say(f"  Log    {log}\n  Data   {stack.system.data_dir}")
        stack.supervise(stop)


@expand("system", running_system)
@expand("changes", shared_settings)
def worker(
    system: System, changes: ConfigChanges, accept_loss: AcceptLoss = False, adopt_log: AdoptLog = False
) -> None:
    """Run one stream worker. On Kafka, several share the partitions."""
    # A batch is too small for BLAS threads to pay, and their spinning would take the other cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from recsys_stream.worker.run import run_worker

    prepare_service("worker", system, changes, accept_loss=accept_loss, adopt_log=adopt_log)
    run_worker(system, stop_signal())


@expand("system", running_system)
@expand("keys", api_keys)
def serve(
    system: System,
    keys: ApiKeys,
    host: Host = _LOOPBACK,
    port: Port = _PORT,
    after_worker: Annotated[bool, typer.Option("--after-worker", help="Listen only once a worker consumes.")] = False,
) -> None:
    """Run the HTTP API."""
    keys.check_for(host)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from recsys_stream.api.server import listen, run_server
    from recsys_stream.storage.redis.connection import Store
    from recsys_stream.storage.redis.workers import live_workers
    from recsys_stream.storage.redis.writable import takes_writes

    listener = listen(host, port)
    prepare_service("api", system, ConfigChanges())
    store = Store.connect(system.redis, system.namespace)
    # No worker can report while Redis takes no writes, and reads must not wait for that to end.
    while after_worker and takes_writes(store) and not any(heartbeat.partitions for heartbeat in live_workers(store)):
        time.sleep(_POLL_SECONDS)
    run_server(system, keys, listener)
