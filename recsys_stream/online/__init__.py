"""What happens to an event: history merge, live statistics, fold-in and ranking. Pure, with no I/O."""
