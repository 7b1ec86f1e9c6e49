"""A Spark standalone cluster on loopback, from pyspark's own scripts: a master and two executor processes."""

import os
import re
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pyspark

from recsys_stream.local.process import Child
from tests.harness import eventually

HOME = Path(pyspark.__file__).parent
LOOPBACK = "127.0.0.1"


@contextmanager
def standalone(folder, settings=()):
    """Yields the master's URL. Applications that start meanwhile get `settings`, and two executors of one core."""
    lines = {"spark.executor.cores": 1, "spark.master.rest.enabled": "false", **dict(settings)}
    (folder / "spark-defaults.conf").write_text("".join(f"{name} {value}\n" for name, value in lines.items()))
    env = {"SPARK_HOME": str(HOME), "SPARK_CONF_DIR": str(folder), "SPARK_LOCAL_IP": LOOPBACK}

    def daemon(name, *arguments):
        command = [HOME / "bin/spark-class", f"org.apache.spark.deploy.{name.lower()}.{name}", *arguments]
        own = {"SPARK_SCALA_VERSION": "2.13", "SPARK_DAEMON_JAVA_OPTS": "-XX:TieredStopAtLevel=1"}
        return Child([*command, "--host", LOOPBACK, "--port", "0", "--webui-port", "0"], own, folder / f"{name}.log")

    def logged(child, pattern):
        eventually(lambda: re.search(pattern, child.log.read_text()) or not child.alive(), 120)
        assert child.alive(), child.log.read_text()
        return re.search(pattern, child.log.read_text())[0]

    with patch.dict(os.environ, env), daemon("Master") as master:
        url = logged(master, r"spark://[\d.]+:[1-9]\d*")
        with daemon("Worker", url, "--cores", "2", "--memory", "12g", "--work-dir", folder / "work") as worker:
            logged(worker, "Successfully registered")
            yield url
