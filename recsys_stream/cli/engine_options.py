"""The options that say where a command trains its model."""

import os
from typing import Annotated, Literal

import typer

from recsys_stream.cli.terminal import say
from recsys_stream.errors import InputError
from recsys_stream.training.spark import Spark


def chosen_spark(
    engine: Annotated[Literal["local", "spark"], typer.Option(help="Train on this machine, or on Spark.")] = "local",
    master: Annotated[str | None, typer.Option(help="Spark's master, such as spark://HOST:7077.")] = None,
    blocks: Annotated[int | None, typer.Option(min=1, help="Spark tasks at once; by default, its cores.")] = None,
) -> Spark | None:
    """The Spark cluster that the options name, or None to train here. Spark needs Java, which is found or fetched."""
    from recsys_stream.local.programs import JAVA, locate

    if engine == "local":
        if master or blocks:
            raise InputError("--master and --blocks are for Spark: add --engine spark")
        return None
    if not master:
        raise InputError("--engine spark needs --master, such as spark://HOST:7077 or local[4]")
    spark = Spark(master, blocks)
    if not os.environ.get("JAVA_HOME"):
        os.environ["JAVA_HOME"] = str(locate(JAVA, say).resolve().parents[1])
    return spark
