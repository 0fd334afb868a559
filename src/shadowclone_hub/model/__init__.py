"""The two tools: their calls, results, schemas and text. No I/O."""
