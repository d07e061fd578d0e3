import os
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "five_seeds_on_hardware.sh"
QUICKLY = (
    "--yes",
    "--case-qpu-seconds=0.1",
    "--epochs=30",
    "--measured-cases=24",
    "--test-cases=40",
    "--no-controls",
)


def test_three_commands_give_a_table_and_a_figure_of_five_seeds_on_a_qpu(lab, ibm, tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "QUANVO_URL": lab.url, "QUANVO_API_KEY": lab.key}
    printed = subprocess.check_output(["sh", EXAMPLE, *QUICKLY], cwd=tmp_path, env=environment, text=True)
    assert len(ibm.jobs) == 5 * 4 and "ibm:ibm_fez" in printed
    assert r"ibm:ibm\_fez" in (tmp_path / "runs/gunpoint/table.tex").read_text()
    assert (tmp_path / "runs/gunpoint/figure.pdf").read_bytes().startswith(b"%PDF")
