"""One reader for each format. Each hands its rows to a `Collector`."""
