"""Redis: the key names, the packed formats, the one write path and the read function."""
