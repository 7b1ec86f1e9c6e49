"""What the system knows between events: histories, the item index, the catalogue and item statistics. No I/O."""
