"""Several hosts, through `jax.distributed`. Outside `joined` there is one, and no probe."""

import contextlib
import logging
import os
import re
import threading
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jax.experimental import multihost_utils

from debias_jax.errors import UserError

_log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 45
"""How long the hosts wait for one that has fallen silent."""
_COMMUNICATION_ERROR = re.compile("Gloo|NCCL|UNAVAILABLE")
_LOST_PEER = re.compile(
    "connection (closed|reset|refused)|socket closed|broken pipe|remote process exited|timed out"
    "|heartbeat",
    re.IGNORECASE,
)
_have_communicated = threading.Event()
"""Set by the first collective that succeeds. Until then, no host can have been lost."""


@contextlib.contextmanager
def joined(coordinator: str | None, count: int | None, index: int | None) -> Iterator[None]:
    """Joins the coordinator at `HOST:PORT`. Without one, JAX detects the cluster."""
    # It would take SIGTERM for itself, and the training loop agrees on its own last step.
    jax.config.update("jax_enable_preemption_service", False)
    loopback = coordinator is not None and coordinator.startswith(("127.", "localhost:"))
    try:
        jax.distributed.initialize(
            coordinator,
            count,
            index,
            cluster_detection_method="deactivate" if coordinator else None,
            coordinator_bind_address=coordinator if loopback else None,
            heartbeat_timeout_seconds=_PATIENCE_SECONDS,
            shutdown_timeout_seconds=_PATIENCE_SECONDS,
        )
    except ValueError as error:
        raise UserError(
            f"The hosts could not be found ({error}) Give --coordinator, --hosts and --host_index."
        ) from error
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if not _COMMUNICATION_ERROR.search(str(error)):
            raise
        _log.error("%s The error was: %s", _diagnosis(str(error)), error)
        os._exit(1)  # An ordinary exit would wait for hosts that it cannot reach.


def _diagnosis(error: str) -> str:
    if _have_communicated.is_set() and _LOST_PEER.search(error):
        return "Another host was lost. Start them all again to resume."
    return (
        "The hosts could not compute together. Check each one's devices and the network between "
        "them. On GPUs, NCCL_DEBUG=INFO logs more."
    )


def count() -> int:
    return jax.process_count() if jax.distributed.is_initialized() else 1


def index() -> int:
    return jax.process_index() if jax.distributed.is_initialized() else 0


def is_primary() -> bool:
    """Whether this is the one host that writes to a run's folder."""
    return index() == 0


def on_primary(action: Callable[[], object]) -> None:
    """Runs `action` on the primary host while the others wait. If it fails, they all do."""
    failure = None
    try:
        if is_primary():
            action()
    except (UserError, OSError) as error:
        failure = error
    anywhere = _gather(np.array(failure is not None)).any()
    if anywhere:
        raise failure or UserError("Host 0 stopped with an error. Its log gives the cause.")


def check_agreement(sha256: str, subject: str) -> None:
    digests = _gather(np.frombuffer(bytes.fromhex(sha256), np.uint8))
    if (digests != digests[0]).any():
        raise UserError(
            f"The hosts differ in {subject}. Give each the same flags and files, and one shared "
            "--workdir."
        )


def _gather(array: np.ndarray) -> np.ndarray:
    if count() == 1:
        return array[None]
    gathered = multihost_utils.process_allgather(array)
    _have_communicated.set()
    return gathered
