"""Sets up the hub's log, which is one rotated file for the hub and for every library in it.

Secrets are removed from each line after it has been formatted, so that none can slip through in a traceback.
"""

import io
import logging
import os
import sys
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

import structlog

from channelkit.api.redaction import redact
from channelkit.ipc.locations import private_folder

LARGEST_LOG_BYTES = 5 * 1024 * 1024
KEPT_LOGS = 3


class _PrivateLog(RotatingFileHandler):
    """A log file that only the user can read."""

    def _open(self) -> io.TextIOWrapper:
        descriptor = os.open(self.baseFilename, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        return open(descriptor, "a", encoding="utf-8", errors="replace")


def configure(folder: Path, level: str, *, to_stderr: bool) -> None:
    stamps: list[Any] = [structlog.stdlib.add_log_level, structlog.processors.TimeStamper("iso")]
    structlog.configure(
        [structlog.stdlib.filter_by_level, *stamps, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    formatter = structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[structlog.stdlib.add_logger_name, *stamps],
        processors=[
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            structlog.processors.format_exc_info,
            structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"]),
            lambda _logger, _method, line: redact(str(line)),
        ],
    )
    path = Path(private_folder(folder), "hub.log")
    handlers: list[logging.Handler] = [_PrivateLog(path, maxBytes=LARGEST_LOG_BYTES, backupCount=KEPT_LOGS, delay=True)]
    if to_stderr:
        handlers.append(logging.StreamHandler(sys.stderr))
    for handler in handlers:
        handler.setFormatter(formatter)
    # When the disk is full, logging would otherwise print the record, unredacted, to stderr.
    logging.raiseExceptions = False
    # Libraries may log only warnings and errors, since at lower levels they log whole requests.
    logging.basicConfig(
        level=max(logging.WARNING, logging.getLevelNamesMapping()[level.upper()]), handlers=handlers, force=True
    )
    logging.captureWarnings(True)
    for ours in ("channelkit", "channelkit_bridges"):
        logging.getLogger(ours).setLevel(level.upper())
