"""`python -m armcl`, and the notebooks."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import armcl
from armcl._selfcheck import jobs as command

NOTEBOOKS = sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb"))


@pytest.fixture
def small_job(monkeypatch):
    monkeypatch.setattr("sys.argv", ["armcl"])
    monkeypatch.setattr(command, "JOBS", command.JOBS[:1])


def test_the_self_check_prints_versions_and_a_checked_row(small_job, capsys):
    assert command.main() == 0
    printed = capsys.readouterr().out
    assert f"NumPy {np.__version__}" in printed
    assert printed.splitlines()[-1].endswith("equals NumPy")


@pytest.mark.parametrize("job", [job for job in command.JOBS if job.opencvs], ids=lambda job: job.name)
def test_opencv_is_the_peer_where_it_is_installed_and_does_the_same_job(job, capsys, monkeypatch):
    pytest.importorskip("cv2")
    x = np.random.default_rng(0).integers(0, 256, job.shape, np.uint8)
    assert np.array_equal(job.opencvs(x), job.ours(x))
    monkeypatch.setattr("sys.argv", ["armcl"])
    monkeypatch.setattr(command, "JOBS", [job])
    command.main()
    assert " OpenCV" in capsys.readouterr().out.splitlines()[-1]
    monkeypatch.setitem(sys.modules, "cv2", None)
    command.main()
    assert " OpenCV" not in capsys.readouterr().out.splitlines()[-1]


def test_the_self_check_fails_on_a_wrong_result(small_job, capsys, monkeypatch):
    monkeypatch.setattr(armcl, "preprocess", lambda *given, **options: np.zeros((3, 640, 640), "f4"))
    assert command.main() == 1
    assert "WRONG" in capsys.readouterr().out


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_saved_from_one_clean_run(path):
    """`.ci/run` executes them afresh."""
    cells = [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    for cell in cells:
        assert cell["outputs"]
        assert not [out for out in cell["outputs"] if "traceback" in out or out.get("name") == "stderr"]
