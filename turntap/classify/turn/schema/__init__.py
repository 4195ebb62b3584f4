"""Finds how a value violates a JSON schema, within a limit of steps.

Validator libraries cannot be stopped, and take exponential time and memory on an ordinary recursive `anyOf`. So
`walk` follows the schema itself, and visits each definition once for each value. It uses:

- `document`, which resolves a schema's references;
- `assertions`, for the keywords that hold no schemas;
- `patterns`, for regular expressions;
- `result`, which holds the violations, each with its path;
- `budget`, which counts steps and not seconds, so that a verdict is the same on every machine.
"""
