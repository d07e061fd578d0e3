import re
import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "fine_tune_on_hardware.py"


def test_the_example_fine_tunes_and_evaluates_on_a_qpu_within_the_free_plan(lab, ibm, tmp_path, capsys):
    runpy.run_path(str(EXAMPLE))["run"](tmp_path, {"url": lab.url, "api_key": lab.key}, "ideal", ask=False)
    printed = capsys.readouterr().out
    quoted = float(re.search(r"Total quote: ([\d.]+)", printed)[1])
    assert 0.85 * quoted < ibm.charged_seconds < 1.15 * quoted < 600
    assert float(re.search(r"ibm:ibm_fez: ([\d.]+)%", printed)[1]) >= 90
