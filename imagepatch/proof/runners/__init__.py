"""Where the containers of a proof run."""
