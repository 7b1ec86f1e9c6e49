import pytest

from recsys_stream.settings import BucketPath
from tests.bucket import BUCKET, running_bucket


@pytest.fixture(scope="session")
def bucket(tmp_path_factory):
    with running_bucket(tmp_path_factory.mktemp("bucket")) as server_and_client:
        yield server_and_client


@pytest.fixture
def in_bucket(bucket, namespace, tmp_path):
    return BucketPath(f"s3://{BUCKET}/{namespace}", tmp_path / "local")
