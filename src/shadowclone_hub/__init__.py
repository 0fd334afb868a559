"""Drive the coding agents on your own machines. The Python API is `api`."""
