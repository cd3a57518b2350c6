"""The summary table, in statsmodels' form."""

import textwrap
from html import escape
from itertools import zip_longest
from typing import Any

import numpy as np
from statsmodels.iolib import summary as base
from statsmodels.iolib.table import SimpleTable
from statsmodels.iolib.tableformatting import fmt_2cols, fmt_params

from structreg.results.markup import latex_text, to_html, to_latex

Facts = list[tuple[str, str]]


class SafeTable(SimpleTable):
    """A statsmodels table whose HTML and LaTeX are escaped."""

    def _sections(self) -> tuple[list[Any], str]:
        rows = [[str(cell).strip() for cell in row] for row in self.data]
        return ([rows], "lrlr") if self.title else ([rows[:1], rows[1:]], "l" + "r" * (len(rows[0]) - 1))

    def as_html(self, **_: Any) -> str:
        return to_html(*self._sections(), self.title or "")

    def as_latex_tabular(self, center: bool = True, **_: Any) -> str:
        tabular = to_latex(*self._sections())
        return f"\\begin{{center}}\n{tabular}\n\\end{{center}}" if center else tabular


class Summary(base.Summary):
    """statsmodels' summary, safe in HTML and LaTeX. Calling it returns it, so that it serves as a property too."""

    extra_txt: str

    def __call__(self) -> "Summary":
        return self

    def as_text(self) -> str:
        top, *rest = map(str, self.tables)
        return "\n".join([top.rsplit("\n", 1)[0], *rest, "", self.extra_txt])

    def as_html(self) -> str:
        return "\n".join(
            [*(table.as_html() for table in self.tables), f"<p>{escape(self.extra_txt)}</p>".replace("\n[", "<br/>[")]
        )

    def as_latex(self) -> str:
        notes = (latex_text(" ".join(note.split())) for note in self.extra_txt.replace("\n[", "\n\n[").split("\n\n"))
        return "\n\n".join([*(table.as_latex_tabular() for table in self.tables), *notes])


def figure(value: float) -> str:
    """Format a number to four decimals, or in scientific form where those would hide it."""
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e5 else f"{value:.3e}"


def summarise(
    results: Any,
    facts: Facts,
    notes: list[str],
    alpha: float = 0.05,
    names: Any = None,
    outcome: Any = None,
    title: Any = None,
) -> Summary:
    """Build a summary from the results and the model's own `facts` and `notes`."""
    model, fit, settings = results.model, results._fit, results._settings
    tuned = (
        "radius" if settings.radius is not None else {"average": "averaged", "cv": "by CV"}.get(settings.lam, "fixed")
    )
    split = (
        "listed"
        if isinstance(settings.split, list | tuple)
        else str(settings.split if settings.lam != 0 else None).lower()
    )
    left = [
        ("Dep. Variable:", outcome or model.endog_names),
        ("Model:", model.title),
        ("No. Observations:", str(results.nobs)),
        ("Rows dropped:", str(model.sample.dropped)),
        ("Covariance Type:", results.cov_type),
        ("Penalty:", "curve" if settings.coefficient_penalty is None else type(settings.coefficient_penalty).__name__),
        ("Stage split:", split),
    ]
    if settings.covariance.groups is not None:
        left.insert(5, ("No. Clusters:", str(settings.covariance.groups.max() + 1)))
    right = [
        (f"lam ({tuned}):", f"{fit.lam:.4g}"),
        ("Df Model (effective):", f"{results.df_model:.2f}"),
        ("Theory share:", f"{fit.theory_share:.3f}"),
        ("Anchor R-squared:", f"{fit.anchor_fit:.3f}"),
        *facts,
    ]
    table = results._coefficient_table(alpha)
    letter = "t" if results._use_t else "z"
    with np.errstate(all="ignore"):
        cells = [
            [
                figure(row[0]),
                figure(row[1]),
                f"{row[0] / row[1]:.3f}",
                f"{row[2]:.3f}",
                figure(row[3]),
                figure(row[4]),
                figure(anchor),
            ]
            for row, anchor in zip(table.to_numpy(), np.asarray(results.anchor), strict=True)
        ]
    headers = ["coef", "std err", letter, f"P>|{letter}|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]", "anchor"]
    stubs = list(names or table.index)
    stub_width, widths = max(10, *map(len, stubs)), [10, 10, 8, 6, 10, 10, 10]
    width = stub_width + sum(widths) + len(widths)
    pairs = [[a, b, "   " + c, d] for (a, b), (c, d) in zip_longest(left, right, fillvalue=("", ""))]
    sizes = [max(len(row[k]) for row in pairs) for k in range(4)]
    slack = width - sum(sizes) - 3
    sizes[1], sizes[3] = sizes[1] + max(slack, 0) // 2, sizes[3] + (max(slack, 0) + 1) // 2
    stub_width, width = stub_width + max(-slack, 0), width + max(-slack, 0)
    layout = dict(fmt_2cols, colwidths=sizes, data_fmts=["%s"] * 4, data_aligns="lrlr")
    summary = Summary()
    summary.tables = [
        SafeTable(pairs, title=title or "Structurally Regularized Regression Results", txt_fmt=layout),
        SafeTable(cells, headers, stubs, txt_fmt=dict(fmt_params, colwidths=[stub_width, *widths], data_fmts=["%s"])),
    ]
    lines = [*_theory_notes(results), _error_note(results), *notes]
    summary.extra_txt = "Notes:\n" + "\n".join(
        textwrap.fill(f"[{k}] {line}", width, subsequent_indent="    ", break_on_hyphens=False)
        for k, line in enumerate(lines, 1)
    )
    return summary


def _theory_notes(results: Any) -> list[str]:
    fit, ranges = results._fit, results._problem.domain.target.ranges
    if len(fit.stages) > 1:
        notes = [
            "Benchmarks and their weights: "
            + "; ".join(f"{name} {w:.3f}" for name, w in results.benchmark_weights.items())
            + "."
        ]
    else:
        notes = [f"Benchmark: {next(iter(fit.stages))}"]
    if ranges:
        notes.append(
            "Target: "
            + "; ".join(f"{name} from {low:.6g} to {high:.6g}" for name, (low, high) in list(ranges.items())[:4])
            + "."
        )
    if fit.unidentified:
        notes.append(
            f"The data leave {fit.unidentified} of {len(fit.theta)} directions unidentified (collinear columns, too few rows or "
            "too few instruments). Theory identifies them, through the penalty."
        )
    if fit.misfit < 1e-3:
        notes.append(
            f"The formula is too stiff for the data (two more powers have p = {fit.misfit:.1g}), so it may extrapolate badly. Add terms."
        )
    if fit.anchor_fit < 0.9 and results._settings.lam != 0:
        notes.append(
            f"The formula draws only {fit.anchor_fit:.0%} of the benchmark. Add terms, or the term benchmark()."
        )
    return notes


def _error_note(results: Any) -> str:
    settings, covariance = results._settings, results._settings.covariance
    kind = {"nonrobust": "homoskedastic", "cluster": "clustered", "HAC": f"HAC, {covariance.maxlags} lags"}.get(
        covariance.kind, "heteroskedasticity-robust"
    )
    if settings.draws:
        return f"Standard errors are from {settings.draws} bootstrap repeats of both stages and the tuning. They leave out any bias toward the theory."
    if settings.lam == 0:
        return f"Standard errors include sampling error ({kind}). At lam=0 theory plays no part."
    included = f"Standard errors include sampling error ({kind}), the benchmark's estimation error"
    if settings.averaged:
        return f"{included}, and doubt about lam and about the theory."
    return f"{included}{' and doubt about lam' if settings.lam == 'cv' else ''}. They leave out any bias toward the theory."
