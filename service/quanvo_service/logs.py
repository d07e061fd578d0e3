"""One JSON object a line on standard error, from Quanvo and from its libraries."""

import logging
import sys

import structlog
from structlog.processors import JSONRenderer, TimeStamper, add_log_level, format_exc_info


def configure_logs(level: str, process: str) -> None:
    def name_process(_logger: object, _method: str, event: structlog.typing.EventDict) -> dict:
        return {**event, "process": process}

    steps: list[structlog.typing.Processor] = [add_log_level, TimeStamper("iso"), name_process]
    rendering: list[structlog.typing.Processor] = [format_exc_info, JSONRenderer()]
    structlog.configure(
        processors=steps + rendering,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    formatter = structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=steps,
        processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *rendering],
    )
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
