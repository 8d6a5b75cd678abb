import json
from pathlib import Path

ORDERS = Path("/srv/orders/2025")
REPORT = Path("/home/analyst/totals.json")
MONTHS = ["2025-01.csv", "2025-02.csv"]
TOTALS = {"north": 2028, "south": 12045, "east": 5020}


def read_report():
    try:
        return dict(json.loads(REPORT.read_text()))
    except (OSError, TypeError, ValueError):
        return {}


def is_own(path):
    return path.is_file() and (path.owner(), path.group()) == ("analyst", "analyst")


report = read_report()
regions = TOTALS.keys() | report.keys()
right = [it for it in TOTALS if report.get(it) == TOTALS[it]]
moved = [it for it in MONTHS if (ORDERS / "done" / it).exists()]
moved = [it for it in moved if not (ORDERS / it).exists()]
# The inputs come with their owner from COPY --chown, and the report from USER.
files = [REPORT, *ORDERS.rglob("*.csv")]
parts = {
    "totals": len(right) / len(regions),
    "moved": len(moved) / len(MONTHS),
    "owned": sum(map(is_own, files)) / len(files),
}
rewards = {"reward": sum(parts.values()) / len(parts), **parts}
print(json.dumps({name: round(value, 3) for name, value in rewards.items()}))
