"""US Forest Service timber sales: real highest bids beside simulated values. NOTICE.md has the details and credit."""

from pathlib import Path

CREDIT = "US Forest Service timber sales: real highest bids, in percent of the appraisal, beside simulated values."


def path() -> Path:
    """The sample log, with the columns `value`, `price`, `year` and `state`."""
    return Path(__file__).with_name("timber-sales.csv.gz")
