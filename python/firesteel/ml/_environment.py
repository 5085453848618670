"""Sends Python's environment variables to a classic session's JVM, which downloads models.

A JVM's environment is fixed when it starts, so it would miss a later change to ``HF_TOKEN``.
"""

import json
import logging
import os

from firesteel import _jar

# The names of all variables that have been set so far. One that is deleted later is sent as null,
# because the JVM may have inherited its old value.
_ever_set = set(os.environ)


def send() -> None:
    """Copies this process's environment variables to the JVM's `DriverEnvironment`."""
    _ever_set.update(os.environ)
    variables = json.dumps({name: os.environ.get(name) for name in _ever_set})
    update = _jar.jvm().pretrained.stages.DriverEnvironment.update

    # At the level DEBUG, Py4J logs the arguments of each call, and these hold secrets.
    def hide(record: logging.LogRecord) -> bool:
        return "DriverEnvironment" not in record.getMessage()

    loggers = [logging.getLogger(f"py4j.{name}") for name in ("clientserver", "java_gateway")]
    for logger in loggers:
        logger.addFilter(hide)
    try:
        update(variables)
    finally:
        for logger in loggers:
            logger.removeFilter(hide)
