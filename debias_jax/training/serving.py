"""The calls that `runs/trained.py` makes, until it uses `Predictor.for_requests`."""

from debias_jax.parts.method import Params
from debias_jax.training.batching import Dataset
from debias_jax.training.inference import Outputs, PredictFn, Predictor


class Server:
    is_warm = True

    def __init__(
        self, predict: PredictFn, params: Params, batch_size: int, padding_limit: int | None
    ) -> None:
        self._predictor = Predictor.for_requests(predict, batch_size, padding_limit)
        self._params = params

    def in_batches(self, data: Dataset) -> Outputs:
        return self._predictor(self._params, data)

    one_by_one = warm_up = in_batches
