"""Tables, and text that must stay text."""

import re

import numpy as np
import pytest
import statsmodels.formula.api as smf
from helpers import KINDS, build
from linearmodels.iv import IV2SLS
from maketables import ETable
from stargazer.stargazer import Stargazer
from statsmodels.iolib.summary2 import summary_col

import structreg as sr
import structreg.formula.api as srf

NASTY = r"<b>50% a_b ^{\ $x$ & ~"


def cells(table):
    return {
        row[0]: [row[1:], below[1:]] for row, below in zip(table.sections[1][::2], table.sections[1][1::2], strict=True)
    }


def test_peers_and_structreg_side_by_side(data):
    formula = "np.log(q) ~ 1 + w + [np.log(p) ~ z1 + z2]"
    fits = [
        smf.ols("np.log(q) ~ w + np.log(p)", data).fit(),
        IV2SLS.from_formula(formula, data).fit(cov_type="clustered", clusters=data.firm),
        srf.sre_gmm(formula, data, "np.log(q) ~ w", groups="firm").fit(lam=0, cov_type="cluster"),
    ]
    table = sr.table(fits, ["w"], elasticities=["p"], labels={"p": "price"}, stars=True)
    top, bottom = cells(table)["Elasticity to price"]
    assert list(cells(table)) == ["Elasticity to price", "w"]
    assert top == [f"{fit.params['np.log(p)']:.3f}***" for fit in fits] and bottom[1] == bottom[2]
    footer = {row[0]: row[1:] for row in table.sections[2]}
    assert footer["Clusters"] == ["", "30", "30"] and footer["lam"] == ["", "", "0"]
    assert footer["Kleibergen-Paap F"][1] == footer["Kleibergen-Paap F"][2] != ""
    assert (
        top[0] in str(table) and top[0] in table._repr_html_() and r"\toprule" in table.as_latex("Demand", "tab:demand")
    )


def test_nonlinear_effects_of_peers(data):
    formula = "y ~ 1 + x + I(x**2) + x:w + kind"
    fits = [
        smf.ols(formula, data).fit(cov_type="HC0"),
        IV2SLS.from_formula(formula, data).fit(),
        srf.sre_ols(formula, data, "y ~ x").fit(lam=0, cov_type="HC0"),
    ]
    rows = cells(sr.table(fits, effects={"x": [2, 3]}, elasticities="x", digits=4, data=data))
    assert len(rows) == 3 and all(len(set(line)) == 1 for lines in rows.values() for line in lines)
    with pytest.raises(ValueError, match="data="):
        sr.table(fits, effects=["x"])


@pytest.mark.parametrize("kind", KINDS)
def test_other_table_makers_show_the_right_numbers(data, kind):
    fit = build(kind, data).fit()
    texts = [
        summary_col([fit], float_format="%.3f").as_text(),
        Stargazer([fit]).render_html(),
        ETable([fit]).df.to_string(),
        str(sr.table(fit)),
    ]
    for text in texts:
        assert f"{fit.params['w']:.3f}" in text and f"({fit.bse['w']:.3f})" in text


@pytest.mark.parametrize("kind", KINDS)
def test_names_stay_text(data, kind):
    frame = data.assign(kind=np.where(data.kind == "a", "!", NASTY), **{"$^_": data.x})
    fit = build(kind, frame, 'poly(Q("$^_"), 2) + kind', "kind").fit()
    for output in (fit.summary(), sr.table({NASTY: fit}, labels={"N": NASTY})):
        assert "<b>" not in output.as_html() and "&lt;b&gt;50% a_b" in output.as_html()
        assert r"50\% a\_b \textasciicircum{}\{\textbackslash{} \$x\$ \& \textasciitilde{}" in output.as_latex()
        assert not re.search(r"(?<!\\)[%_]", output.as_latex())
    fit.plot("$^_").figure.canvas.draw()
