#!/bin/bash
set -euo pipefail

sed -i 's/(merged\[-1\]\[0\], end)/(merged[-1][0], max(merged[-1][1], end))/' src/spans/__init__.py
