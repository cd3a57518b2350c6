# %% [markdown]
# # Finite-sample risk
#
# Two studies from QuantEcon's lecture "Coping with Finite Samples". In the first, a little ridge lowers
# the excess risk of a six-term regression on 100 rows: it adds some bias and removes more volatility.

# %%
import numpy as np
import pandas as pd
import statsmodels.api as sm

from structreg.simulation import excess_risk, quadratic_loss

rng = np.random.default_rng(0)
truth = np.array([3, 0.1, 0, 0.15, -0.1, 0.1])


def features(*shape):
    a, b = np.moveaxis(rng.multivariate_normal([1, 3], [[3, -3], [-3, 5]], shape), -1, 0)
    return np.stack([np.ones(shape), a, b, a**2, b**2, a * b], axis=-1)


x = features(2000, 100)
y = x @ truth + rng.normal(0, 2, (2000, 100))
test = np.linalg.qr(features(400_000) / np.sqrt(400_000 / 6), mode="r")  # six rows with the population's moments
risks = {}
for strength in (0, 0.004, 0.008, 0.016, 0.032):
    fits = np.linalg.solve(x.transpose(0, 2, 1) @ x + 100 * strength * np.eye(6), x.transpose(0, 2, 1) @ y[..., None])
    risks[strength] = excess_risk(quadratic_loss(test @ truth), fits[..., 0] @ test.T, best=test @ truth)
ridge = pd.DataFrame(risks).T.rename_axis("ridge")
print(ridge.round(3))

# %% [markdown]
# In the second, the truth is a VAR(3) fitted to US output, consumption and investment growth. The more lags
# are fitted to 100 periods, the more the plug-in standard errors fall short of the true ones. The
# degrees-of-freedom correction mends that.

# %%
growth = np.log(sm.datasets.macrodata.load_pandas().data[["realgdp", "realcons", "realinv"]]).diff().dropna()
process = sm.tsa.VAR(growth.to_numpy()).fit(3)
paths = rng.multivariate_normal(process.intercept, process.sigma_u, (1000, 215))
for t in range(3, 215):
    paths[:, t] += sum(paths[:, t - 1 - k] @ process.coefs[k].T for k in range(3))
ratios = {}
for lags in (3, 8, 15):
    fits = [sm.tsa.VAR(path[-100 - lags :]).fit(lags) for path in paths]
    true, corrected = np.std([fit.params for fit in fits], axis=0), np.mean([fit.bse for fit in fits], axis=0)
    plug_in = corrected * np.sqrt(fits[0].df_resid / 100)
    ratios[lags] = {"true / plug-in": np.mean(true / plug_in), "true / corrected": np.mean(true / corrected)}
errors = pd.DataFrame(ratios).T.rename_axis("lags")
print(errors.round(2))
