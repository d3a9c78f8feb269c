"""Draws the README's picture from a simulation of the sample policy.

python docs/quiet_regression.py
"""

from pathlib import Path

import matplotlib.pyplot as plt

from tiergate.analytics.plots import use_style
from tiergate.promotion.simulate import simulate
from tiergate.sandbox.starter import HERE
from tiergate.settings import SETTINGS_FILE, load_settings

REQUESTS = 100_000
ROUTERS = {
    "naive": ("Naive router: a threshold and a retry wrapper", "#d55e00", -0.2),
    "tiergate": ("Tiergate", "#0072b2", 0.2),
}
CAPTIONS = {
    "normal": "An ordinary\nday",
    "3x degraded": "Small model\n3× worse",
    "10x degraded": "Small model\n10× worse",
    "throttled": "Large model\nthrottled",
    "10x and throttled": "10× worse\nand throttled",
}
FOOTNOTE = (
    "Calls include those that the provider refuses. "
    "In brackets: Tiergate's replies that are marked degraded, of all."
)


def main() -> None:
    settings = load_settings(HERE / SETTINGS_FILE)
    regimes = simulate(settings, REQUESTS).regimes
    use_style()
    figure, axes = plt.subplots(figsize=(9, 4.2))
    for router, (label, colour, shift) in ROUTERS.items():
        calls = [getattr(regime, router).premium_calls for regime in regimes]
        places = [number + shift for number in range(len(regimes))]
        bars = axes.bar(places, calls, 0.38, label=label, color=colour)
        axes.bar_label(bars, fmt="{:,.0f}", padding=2, fontsize=9)
    rate = settings.budget.escalation.rate + settings.budget.routed.rate
    budget = f"Tiergate's budget: {rate:.0%} of requests"
    axes.axhline(rate * REQUESTS, color="#0072b2", linestyle=":", label=budget, zorder=0)
    # The bound has a price, and the picture must show it.
    captions = [f"{CAPTIONS[r.name]}\n({r.tiergate.degraded_share:.1%} degraded)" for r in regimes]
    axes.set_xlabel(FOOTNOTE, fontsize=8, color="#59636e", labelpad=8)
    axes.set_xticks(range(len(regimes)), captions, fontsize=9)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.margins(y=0.1)
    axes.set_title(f"The quiet regression: premium calls for {REQUESTS:,} requests (simulated)")
    axes.legend(loc="upper left")
    figure.savefig(Path(__file__).with_name("quiet-regression.png"), dpi=110)


if __name__ == "__main__":
    main()
