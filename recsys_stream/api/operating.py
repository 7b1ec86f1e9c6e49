"""The routes for operators and their tools: readiness, health, metrics, status, activity, outcomes and experiments."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from fastapi import APIRouter, FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.concurrency import run_in_threadpool

from recsys_stream.api import dashboard
from recsys_stream.api import operating_examples as examples
from recsys_stream.api.answering import answer
from recsys_stream.api.decoding import decode_url
from recsys_stream.api.openapi import described
from recsys_stream.api.parameters import ExperimentParameters
from recsys_stream.api.services import Services, reply, services
from recsys_stream.monitoring.activity import SAMPLE_SECONDS, Activity, Samples
from recsys_stream.monitoring.alerts import with_alerts
from recsys_stream.monitoring.experiments import read_report
from recsys_stream.monitoring.health import outages, read_workers
from recsys_stream.monitoring.metrics import render_metrics
from recsys_stream.monitoring.outcomes import read_outcomes, read_totals
from recsys_stream.monitoring.status import read_status
from recsys_stream.storage.redis.config import read_config, read_config_async
from recsys_stream.storage.redis.errors import RedisError, is_full
from recsys_stream.storage.redis.writable import write_refusal


@asynccontextmanager
async def _sampling(app: FastAPI) -> AsyncIterator[None]:
    """Sample throughput, lag and delay in the background while the application runs, for `/v1/activity`."""
    activity = Activity()
    app.state.activity = activity

    async def sample() -> None:
        api: Services = app.state.services
        while True:
            with suppress(RedisError):
                # A trial write notices a failover. Without it, an API that only reads would stay with the old primary.
                await write_refusal(api.store)
                await run_in_threadpool(activity.sample, api.system, api.reader.store)
            await asyncio.sleep(SAMPLE_SECONDS)

    sampling = asyncio.create_task(sample())
    yield
    sampling.cancel()


router = APIRouter(tags=["Operating"], lifespan=_sampling)
router.include_router(dashboard.router)
with_parameters = APIRouter(tags=["Operating"])
"""The routes of `router` take no parameters, and these do."""


@router.get("/readyz")
async def readyz(request: Request) -> Response:
    """200 once events are accepted and reads answered. It needs no model and no key.

    A full Redis gives 200 with a `warning`, so that a load balancer goes on sending reads.
    """
    api = services(request)
    refusal = await write_refusal(api.store)
    await read_config_async(api.store)
    await api.publisher.log.ping()
    if refusal is None or api.system.kafka:
        return reply({"ready": True})
    if is_full(refusal):
        return reply({"ready": True, "warning": "Redis is full: reads are answered, but events are refused."})
    raise refusal


@router.get("/healthz")
def healthz(request: Request) -> Response:
    """200 while workers apply events, else 503 with the reason. It needs no key, so it names no host."""
    try:
        reasons = [outage.message for outage in outages(read_workers(services(request).reader.store))]
    except RedisError:
        reasons = ["Redis does not answer."]
    if reasons:
        return reply({"healthy": False, "reason": reasons[0]}, 503)
    return reply({"healthy": True})


@router.get("/metrics", response_class=Response)
def metrics(request: Request) -> Response:
    """The status in Prometheus's text format. Any one API process reports on the whole system."""
    api = services(request)
    store = api.reader.store
    totals = read_totals(store, read_config(store))
    return Response(render_metrics(read_status(api.system, store), totals), media_type=CONTENT_TYPE_LATEST)


@router.get("/v1/status", **described(examples.STATUS))
def status(request: Request) -> Response:
    """Alerts, counts, workers, models, retrains and the newest dead letters."""
    api = services(request)
    return reply(with_alerts(read_status(api.system, api.reader.store)))


@router.get("/v1/activity", **described(examples.ACTIVITY))
async def activity(request: Request) -> Response:
    """Throughput, lag and delay over the last few minutes, oldest first."""
    return reply(Samples(list(request.app.state.activity.samples)))


@router.get("/v1/outcomes", **described(examples.OUTCOMES))
async def outcomes(request: Request) -> Response:
    """Shown, clicks, purchases and revenue, by slot and variant and by day. It reads the sums of every user."""
    api = services(request)
    return await answer(request, api.capacity.scans, lambda: read_outcomes(api.reader.store))


@with_parameters.get("/v1/experiments", **described(examples.EXPERIMENT, ExperimentParameters))
async def experiments(request: Request) -> Response:
    """Each variant's measures and its difference to the first, with intervals over users. It reads all their counts."""
    api = services(request)
    measure = decode_url(request, ExperimentParameters).measure
    return await answer(request, api.capacity.scans, lambda: read_report(api.reader.store, measure))
