# %% [markdown]
# # Extrapolation
#
# Engel's households spend less of their income on food as they get richer. Suppose that we see only
# those with incomes below 1,100, and need the curve up to 3,000. A quintic can follow the data but is
# useless beyond them. Theory (Working and Leser) says that the share is linear in log income.

# %%
import statsmodels.api as sm

import structreg.formula.api as srf

engel = sm.datasets.engel.load_pandas().data.eval("share = foodexp / income")
res = srf.sre_ols(
    "share ~ poly(income, 5)",
    engel.query("income < 1100"),
    benchmark="share ~ np.log(income)",  # what theory says
    target={"income": (400, 3000)},  # where the answer is needed
).fit()
print(res.summary())

# %% [markdown]
# Nobody reads a quintic's coefficients. Ask for effects, and look at the curve.

# %%
print(res.effect("income", at={"income": [500, 2000]}))
res.plot("income").figure.savefig("engel.png", dpi=130)

# %% [markdown]
# The data do not reject the theory, so the fit stays close to it, and the band shows the doubt that
# remains. The richer households, which the fit never saw, show what the flexible fit would have cost.

# %%
print(res.benchmark_test())
print(res.compare(engel.query("1100 <= income <= 3000")))
