"""One module for each command: its options, its help, and one call to a workflow.

A command imports its work only when it runs. That keeps `--help` at a third of the time, and lets a signal
during the imports be reported like any other.
"""
