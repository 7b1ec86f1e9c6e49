"""The compose file as data, and its Redis service as a local process."""

import os
import re
from contextlib import contextmanager
from pathlib import Path

import yaml

from recsys_stream.local.programs import REDIS_SERVER, locate
from recsys_stream.local.redis import LocalRedis
from recsys_stream.local.server import LOOPBACK, claim_port

ROOT = Path(__file__).parents[1]
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
SHELL = {"RECSYS_API_KEY": "write-key", "RECSYS_READ_KEY": "read-key"}


def interpolated(text, shell=SHELL):
    """With each ${NAME:…} filled in from the user's shell, as Compose does."""
    return re.sub(r"\$\{(\w+):[^}]*\}", lambda match: shell.get(match[1], ""), text)


@contextmanager
def running_compose_redis(folder, shell=SHELL):
    """The service's own script, command and environment. Only the image's entry point is left out."""
    spec = COMPOSE["services"]["redis"]
    interpreter, script, image_entrypoint = spec["entrypoint"]
    assert image_entrypoint == "docker-entrypoint.sh"
    sources = {target: source for source, target, *_ in (volume.split(":") for volume in spec["volumes"])}
    port = claim_port(0, "Redis", "--redis-port")
    local = ["--bind", LOOPBACK, "--port", str(port), "--locale-collate", "C"]
    env = {name: interpolated(value, shell) for name, value in spec["environment"].items()}
    env["PATH"] = f"{locate(REDIS_SERVER).parent}{os.pathsep}{os.environ['PATH']}"
    env["TMPDIR"] = str(folder)
    folder.mkdir(exist_ok=True)
    with LocalRedis(
        [interpreter, ROOT / sources[script], *spec["command"], *local],
        name="Redis",
        port=port,
        port_option="--redis-port",
        ready_line="Ready to accept connections",
        env=env,
        cwd=folder,
        log=folder / "redis.log",
    ) as server:
        yield server
