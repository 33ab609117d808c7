"""Logistic regression, with one way to state its penalty on every supported scikit-learn."""

from typing import Any

from sklearn.linear_model import LogisticRegression


def logistic_regression(penalty: float, **options: Any) -> LogisticRegression:
    """`penalty` weighs the L2 term. It is `alpha` since scikit-learn 1.10, and `1 / C` before."""
    model = LogisticRegression(**options)
    strength = {"alpha": penalty} if "alpha" in model.get_params() else {"C": 1 / penalty}
    return model.set_params(**strength)
