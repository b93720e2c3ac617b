"""The dose that the paper does not give, fitted to its rise on seeds that are not reported."""

from __future__ import annotations

from collections.abc import Sequence

from cortexrun import InputError, Reproduction, Table
from cortexrun.lazy import np, pd
from cortexrun.toolkit import Plan, run_plan
from cortexrun_plasticity.reproduce.studies import Study, seed_count, shared

_FIRST_SEED = 10_000  # beyond all that are reported


def fit_dose(study: Study, request: Reproduction) -> tuple[float, Table]:
    """Return the --share at which the main learner rises as the paper's did, and what was tried."""
    seeds = [_FIRST_SEED + n for n in range(seed_count(study, request))]
    plan = Plan(
        experiment="plasticity",
        settings=shared(study, request) | {"algo": study.main_algo},
        grid={"seed": seeds, "share": list(study.doses)},
    )
    trials = run_plan(plan, request.work)
    rows = [x.settings | result.metrics for x in trials if (result := x.result)]
    if not rows:
        raise InputError(f"{study.title} could not be run. It failed: {trials[0].error}")
    means = pd.DataFrame(rows).groupby("share")[["change", "change_paper"]].mean().reset_index()
    rise = means["change_paper"].iloc[0]
    share = dose_for(rise, means["share"].tolist(), means["change"].tolist())
    caption = (
        f"The mean rise of {study.main_algo} over {len(seeds)} seeds that are used for nothing "
        f"else. The paper's {rise:.3f} is met at --share {share:g}."
    )
    table = means[["share", "change"]].set_axis(["Share altered", "Rise"], axis=1)
    return share, Table(table, f"{study.title}: the fitted dose", caption)


def dose_for(rise: float, doses: Sequence[float], rises: Sequence[float]) -> float:
    """Read a dose off the line of rise against log dose, within the doses tried."""
    slope, start = np.polyfit(np.log(doses), rises, 1)
    line = np.linspace(np.log(min(doses)), np.log(max(doses)), 1000)
    return float(f"{np.exp(line[np.abs(start + slope * line - rise).argmin()]):.2g}")
