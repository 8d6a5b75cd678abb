#!/bin/bash
set -euo pipefail

python3 /tests/grade.py > /logs/verifier/reward.json
