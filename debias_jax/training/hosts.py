"""Several hosts, through `jax.distributed`. Outside `joined` there is one, and no probe."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jax.experimental import multihost_utils

from debias_jax.errors import UserError

_log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 45
"""How long the hosts wait for one that has fallen silent."""


@contextlib.contextmanager
def joined(coordinator: str | None, count: int | None, own_index: int | None) -> Iterator[None]:
    """Joins the coordinator at `HOST:PORT`. Without one, JAX detects the cluster."""
    # It would take SIGTERM for itself, and the training loop agrees on its own last step.
    jax.config.update("jax_enable_preemption_service", False)
    loopback = coordinator is not None and coordinator.startswith(("127.", "localhost:"))
    try:
        jax.distributed.initialize(
            coordinator,
            count,
            own_index,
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
        if not any(word in str(error) for word in ("Gloo", "NCCL", "UNAVAILABLE")):
            raise
        _log.error("Another host was lost. Start them all again to resume. (%.200s)", error)
        os._exit(1)  # An ordinary exit would wait for the lost host.


def count() -> int:
    return jax.process_count() if jax.distributed.is_initialized() else 1


def own_index() -> int:
    return jax.process_index() if jax.distributed.is_initialized() else 0


def is_primary() -> bool:
    """Whether this is the one host that writes to a run's folder."""
    return own_index() == 0


def on_primary(action: Callable[[], object]) -> None:
    """The primary host does this while the others wait. If it fails, they all do."""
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
    return multihost_utils.process_allgather(array) if count() > 1 else array[None]
