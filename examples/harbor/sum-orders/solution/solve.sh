#!/bin/bash
set -euo pipefail

python3 /solution/totals.py "$ORDERS"/*.csv > totals.json
mkdir "$ORDERS/done"
mv "$ORDERS"/*.csv "$ORDERS/done"
