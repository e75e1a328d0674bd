"""The `probes` and `smoke` sections: as written, and as read for a run."""
