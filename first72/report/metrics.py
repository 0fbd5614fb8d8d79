"""The label and format spec of each metric, for the terminal and the HTML report."""

from first72.report.formatting import COUNT_SPEC, DECIMAL_SPEC, SHARE_SPEC

METRICS = frozendict(
    photos=("photos", COUNT_SPEC),
    answers=("answers", COUNT_SPEC),
    right=("right pins", COUNT_SPEC),
    right_at_precision=("right at equal precision", COUNT_SPEC),
    fresh=("fresh", COUNT_SPEC),
    wrong=("wrong pins", COUNT_SPEC),
    precision=("precision", SHARE_SPEC),
    claimed_precision=("precision claimed", SHARE_SPEC),
    precision_checked=("platform's range", ".0%"),
    precision_target=("precision target", SHARE_SPEC),
    estimates_within_radius90=("estimates within their 90% radius", SHARE_SPEC),
    merged=("reposts merged", COUNT_SPEC),
    estimates=("unconfirmed estimates", COUNT_SPEC),
    p_at_radius=("P@R at the scenario's radius", SHARE_SPEC),
    median_error_km=("median error, km", ",.2f"),
    p_at_100m=("P@100m", SHARE_SPEC),
    p_at_1km=("P@1km", SHARE_SPEC),
    p_at_10km=("P@10km", SHARE_SPEC),
    priority_coverage=("coverage, by priority", SHARE_SPEC),
    median_hours_to_pin=("median hours to a pin", DECIMAL_SPEC),
    peak_backlog=("peak backlog", COUNT_SPEC),
    final_backlog=("photos still waiting", COUNT_SPEC),
    volunteer_hours=("volunteer-hours", COUNT_SPEC),
    answers_per_right_pin=("answers per right pin", ",.2f"),
    right_per_answer=("right pins per answer", ".3f"),
    busiest_tenth_share=("busiest tenth's share of answers", SHARE_SPEC),
)
PIN_METRICS = ("right", "fresh", "wrong", "precision")
COVERAGE_METRICS = ("p_at_radius", "estimates", "estimates_within_radius90")
TUNING_METRICS = ("right_at_precision", "right", "wrong", "precision")


def get_metric_format(metric: str, capitalize: bool = False) -> tuple[str, str]:
    """Return the label and format spec of `metric`. A custom metric is labelled with its name, never capitalized."""
    label, spec = METRICS.get(metric, (metric, ",.4g"))
    return label[0].upper() + label[1:] if capitalize and metric in METRICS else label, spec
