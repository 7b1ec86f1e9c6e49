from recsys_stream.cli import main

main()
