"""A real S3-compatible server, SeaweedFS, with one bucket and dummy credentials."""

import json
import os
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from recsys_stream.local.process import Child
from recsys_stream.local.programs import Program, locate
from recsys_stream.local.server import LOOPBACK, claim_port
from tests.harness import eventually

# It has no --version, so one on PATH never counts, and all runs use the same build.
WEED = Program("weed", (4, 9), r"version \S+ (\d+)\.(\d+)", "seaweedfs", ">=4.9,<5")
BUCKET = "models"
KEY = "dummy-key-for-tests"
SECRET = "dummy-secret-for-tests"
_PARTS = ("master", "volume", "filer", "s3")


def aws_variables(endpoint):
    """Complete, so that no client looks for credentials in the user's files or at a metadata address."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_SESSION_TOKEN": "",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


@contextmanager
def running_bucket(folder, host=LOOPBACK):
    """Yields the server's process and a client. Meanwhile the AWS variables lead to the server."""
    folder.mkdir(exist_ok=True)
    login = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [login]}))
    names = [f"{part}.port{kind}" for part in _PARTS for kind in ("", ".grpc")]
    ports = set()
    while len(ports) < len(names):
        ports.add(claim_port(0, "SeaweedFS", ""))
    options = dict(zip(names, ports, strict=True)) | {
        "ip": host,
        "ip.bind": host,
        "dir": ".",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 32,
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": "s3.json",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
    }
    command = [locate(WEED), "server", *(f"-{name}={value}" for name, value in options.items())]
    variables = aws_variables(f"http://{host}:{options['s3.port']}")
    with patch.dict(os.environ, variables), Child(command, log=folder / "weed.log", cwd=folder, grace=0) as server:
        client = Session().create_client("s3", config=Config(retries={"total_max_attempts": 1}))

        def takes_objects():
            assert server.alive(), server.log.read_text()
            with suppress(BotoCoreError, ClientError):
                if not client.list_buckets()["Buckets"]:
                    client.create_bucket(Bucket=BUCKET)
                # The server takes its very first object at once, and the next only after a warm-up of 15 s.
                return [client.put_object(Bucket=BUCKET, Key=key, Body=b"ready") for key in ("first", "next")]

        eventually(takes_objects, 120)
        try:
            yield server, client
        finally:
            for part in _PARTS:  # No option moves these.
                Path(f"/tmp/seaweedfs-{part}-grpc-{options[f'{part}.port.grpc']}.sock").unlink(missing_ok=True)
