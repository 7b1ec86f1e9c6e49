"""`python -m recsys_stream`, which is the same as the `recsys-stream` command."""

from recsys_stream.cli import main

main()
