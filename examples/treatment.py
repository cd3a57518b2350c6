# %% [markdown]
# # Treatment effects
#
# What does a year of schooling add to wages, and is it the same at every level? Mincer's equation says
# that it is. We let both schooling and experience bend, and shrink toward Mincer. As in any regression,
# the effects are causal only if the controls remove confounding.

# %%
import numpy as np  # noqa: F401  (for statsmodels' formula)
import statsmodels.formula.api as smf
from linearmodels.datasets import wage

import structreg as sr
import structreg.formula.api as srf

men = wage.load()
controls = "married + black + south + urban"
mincer = f"np.log(wage) ~ educ + exper + I(exper**2) + {controls}"
model = srf.sre_ols(f"np.log(wage) ~ poly(educ, 4) + poly(exper, 4) + {controls}", men, benchmark=mincer)
res = model.fit()
print(res.contrast("educ", 12, 16))
res.plot_effect("educ").figure.savefig("schooling.png", dpi=130)

# %% [markdown]
# A table for the paper sets the fit beside its two parents.

# %%
table = sr.table(
    {"Mincer": smf.ols(mincer, men).fit(cov_type="HC1"), "Flexible": model.fit(lam=0), "SRE": res},
    effects={"educ": [10, 12, 17], "exper": None},
    coefficients=["married"],
    labels={"educ": "schooling", "exper": "experience", "married": "Married", "np.log(wage)": "log wage"},
    stars=True,
)
print(table)
with open("schooling.tex", "w", encoding="utf-8") as file:
    file.write(table.as_latex(caption="Returns to schooling", label="tab:schooling"))

# %% [markdown]
# A referee will ask how much of this is the theory's doing.

# %%
other = {"no schooling effect": f"np.log(wage) ~ exper + {controls}"}
print(res.sensitivity("educ", at={"educ": 17}, seeds=[], benchmarks=other))
res.plot_path("educ", at={"educ": 17}).figure.savefig("path.png", dpi=130)
