"""The search: its loop, one evaluation, finalists, the log, the result, and workers."""
