#!/bin/sh
# From data to a five-seed table and figure on a QPU, within IBM's free ten minutes.
#
#     sh examples/five_seeds_on_hardware.sh [OPTIONS OF quanvo train]
#
# It needs a service in QUANVO_URL and a key in QUANVO_API_KEY. `quanvo stand-in` prints both, and needs no
# IBM account. Each seed asks before it spends, and running the script again resumes it.
set -e

quanvo train GunPoint --out runs/gunpoint --seeds 5 --backend ibm:ibm_fez --max-qpu-seconds 120 "$@"
quanvo compare runs/gunpoint --figure runs/gunpoint/figure.pdf
quanvo compare runs/gunpoint --format latex > runs/gunpoint/table.tex
