"""The regressions of the bias-only models. Import it late, since scikit-learn is slow to load."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, SGDClassifier
from threadpoolctl import ThreadpoolController

_MOST_CUES_FOR_LBFGS = 2_000
_THREADS = ThreadpoolController()


def fit_to_cues(seen: sparse.csr_matrix, classes: np.ndarray) -> LogisticRegression | SGDClassifier:
    rows, cues = seen.shape
    penalty = max(seen.nnz / (2 * rows), 1)  # Many cues in a row need more shrinkage than one.
    if cues > _MOST_CUES_FOR_LBFGS:
        passes = max(5, 50_000 // rows)
        model = SGDClassifier(
            "log_loss", alpha=penalty / rows, max_iter=passes, tol=None, random_state=0
        )
    else:
        model = logistic_regression(penalty, max_iter=60)
    # These products are too small to share out, and idle threads would spin.
    with (
        _THREADS.limit(limits=1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        return model.fit(seen, classes)


def logistic_regression(penalty: float, **options: Any) -> LogisticRegression:
    """A model with this weight on its L2 term: `alpha` since scikit-learn 1.10, or else `1 / C`."""
    model = LogisticRegression(**options)
    strength = {"alpha": penalty} if "alpha" in model.get_params() else {"C": 1 / penalty}
    return model.set_params(**strength)
