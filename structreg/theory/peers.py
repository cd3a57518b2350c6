"""statsmodels and linearmodels formula models and results as benchmarks."""

import copy
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from structreg.core.linalg import scaled_root


_NOT_OPTIONS = ("missing", "hasconst", "formula", "design_info", "model_spec", "missing_idx")


def is_peer(benchmark: Any) -> bool:
    """Whether an object comes from statsmodels or linearmodels."""
    return type(benchmark).__module__.split(".")[0] in ("statsmodels", "linearmodels")


def peer_formula(benchmark: Any) -> str:
    """Return the formula of a model or a result, with patsy's convention for the intercept."""
    model = benchmark if hasattr(benchmark, "fit") else benchmark.model
    formula = getattr(model, "formula", None)
    if not isinstance(formula, str) or not formula:
        raise TypeError(
            "benchmark must be built from a formula, as by smf.ols or IV2SLS.from_formula, or be formula text."
        )
    if type(model).__module__.startswith("linearmodels"):
        if not type(model).__module__.startswith("linearmodels.iv") or re.search(
            r"\b(center|scale|standardize|bs|cr|poly)\(", formula
        ):
            raise TypeError("This linearmodels benchmark cannot predict at new rows. Pass its formula as text.")
        return formula if "Intercept" in model.exog.cols else formula + " - 1"
    return formula


def is_plain(model: Any) -> bool:
    """Whether a model is no more than its formula: unweighted OLS or 2SLS."""
    name = type(model).__name__
    return name == "OLS" or name == "IV2SLS" and np.ptp(model.weights.ndarray) == 0


def fitted_on(result: Any, y: np.ndarray) -> bool:
    """Whether a result was estimated on these outcomes, or mostly so."""
    model = result.model
    seen = np.ravel(model.dependent.ndarray if hasattr(model, "dependent") else model.endog)
    return len(seen) == len(y) and np.allclose(np.sort(seen), np.sort(y), 1e-9, 0)


@dataclass
class PeerModel:
    """Refits a formula model, with its options, on other rows."""

    model: Any

    def fit(self, data: pd.DataFrame) -> "PeerResult":
        model = self.model
        if type(model).__module__.startswith("linearmodels"):
            weights = model.weights.pandas.iloc[:, 0]
            weights = weights.reindex(data.index) if np.ptp(weights.to_numpy()) else None
            return PeerResult(type(model).from_formula(model.formula, data, weights=weights).fit(), False)
        options = {key: value for key, value in model._get_init_kwds().items() if key not in _NOT_OPTIONS}
        for key, value in options.items():
            if np.shape(value) == (len(model.endog),):
                if key in ("offset", "exposure"):
                    raise TypeError(
                        f"a benchmark's {key}= cannot follow it to new rows. Write offset(...) in formula text."
                    )
                options[key] = (
                    value[:1].repeat(len(data))
                    if np.ptp(value) == 0
                    else pd.Series(value, model.data.row_labels).loc[data.index].to_numpy()
                )
        refit = type(model).from_formula(model.formula, data, **options)
        return PeerResult(refit.fit(disp=0) if "discrete" in type(model).__module__ else refit.fit(), False)


@dataclass
class PeerResult:
    """A fitted result. One that is `external` carries its own estimation error."""

    result: Any
    external: bool

    def __getattr__(self, name: str) -> Any:
        if name in ("result", "fit", "columns") or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.result, name)

    def predict(self, data: pd.DataFrame) -> Any:
        if not hasattr(self.result.model, "dependent"):
            return self.result.predict(data)
        from formulaic import model_matrix  # linearmodels' engine, so that the names agree

        terms = re.sub(r"\[([^][~]*)~[^]]*\]", r"\1", self.result.model.formula.split("~", 1)[1])
        names = self.result.params.index
        x = model_matrix(terms, data, ensure_full_rank=False, na_action="ignore", context={"np": np})
        x.columns = [name if name in names else re.sub(r"\[(?!T\.)", "[T.", name) for name in x.columns]
        absent = [name for name in names if name not in x.columns and "[" not in name]
        return x.reindex(columns=names.difference(absent), fill_value=0.0)[names] @ self.result.params

    def variants(self, size: float = 1.0) -> list[tuple["PeerResult", "PeerResult"]]:
        """Return copies whose parameters are `size` standard errors up and down, in each independent direction."""
        if not self.external:
            return []
        covariance = np.asarray(
            self.result.cov if hasattr(self.result.model, "dependent") else self.result.cov_params()
        )
        return [(self._moved(step), self._moved(-step)) for step in size * scaled_root(covariance).T]

    def _moved(self, step: np.ndarray) -> "PeerResult":
        result = copy.copy(getattr(self.result, "_results", self.result))
        name = "_params" if hasattr(result.model, "dependent") else "params"
        setattr(result, name, getattr(result, name) + step)
        return PeerResult(result, False)
