import csv
import json
import sys
from collections import Counter
from decimal import Decimal

latest = {}
for path in sorted(sys.argv[1:]):
    with open(path, newline="") as file:
        latest.update((row["order"], row) for row in csv.DictReader(file))

totals = Counter()
for row in latest.values():
    if row["status"] == "paid":
        totals[row["region"]] += int(Decimal(row["amount"]) * 100)
print(json.dumps(totals))
