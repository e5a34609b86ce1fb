import json
import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

from flowsteer.cli import main

ROOT = Path(__file__).parents[1]


def flowsteer(folder, *arguments):
    return subprocess.run(
        [sys.executable, "-m", "flowsteer.cli", *arguments], cwd=folder, capture_output=True, text=True, check=False
    )


def write_cells(path, scale=1.0):
    counts = np.random.default_rng(0).poisson(2, (45, 30)) * scale
    kinds = pd.Categorical(["B/naïve"] * 20 + ["T cell"] * 22 + ["rare"] * 3)
    anndata.AnnData(counts, obs=pd.DataFrame({"type": kinds}, index=[f"cell{n}" for n in range(45)])).write_h5ad(path)


def test_inspect_gives_json_and_text(tmp_path, capsys):
    write_cells(tmp_path / "my.h5ad")
    main(["inspect", str(tmp_path / "my.h5ad"), "--label", "type", "--json"])
    found = json.loads(capsys.readouterr().out)
    assert (found["cells"], found["genes"], found["classes"]) == (42, 30, {"B/naïve": 20, "T cell": 22})
    main(["inspect", str(tmp_path / "my.h5ad"), "--label", "type"])
    assert "  T cell: 22" in capsys.readouterr().out


def test_check_passes_the_example_and_explains_a_failure(tmp_path, capsys):
    (tmp_path / "mine.py").write_text("def centred(field):\n    return lambda x, t: field(x, t) - x.mean(0)\n")
    for name, status in ((f"{ROOT}/examples/own_guidance.py:Capped", 0), (f"{tmp_path}/mine.py:centred", 1)):
        with pytest.raises(SystemExit) as stopped:
            main(["check", name])
        assert stopped.value.code == status
    assert "FAILED  treats each sample apart from its batch mates" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "config", "cause"),
    [
        (["inspect", "my.h5ad", "--label", "typ"], "", "Did you mean 'type'"),
        (["inspect", "absent.h5ad"], "", "no file"),
        (["check", "absent.py:Mine"], "", "no file"),
        (["plan", "toi"], "", "Did you mean 'toy'"),
        (["run"], "tier: [", "not valid YAML"),
        (["run"], "tier: quik", "'quick'"),
        (["run", "toi"], "tier: smoke", "Did you mean 'toy'"),
        (["run"], "{tier: smoke, experiments: {mine: {like: cells, dataset: {path: my.h5ad, label: type}}}}", "layer"),
    ],
)
def test_bad_input_exits_2_with_its_cause_last_and_no_traceback(tmp_path, arguments, config, cause):
    write_cells(tmp_path / "my.h5ad", scale=0.37 if arguments == ["run"] else 1)
    (tmp_path / "config.yaml").write_text(config)
    done = flowsteer(tmp_path, *arguments)
    assert done.returncode == 2
    assert cause in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stdout + done.stderr
    assert not list(tmp_path.glob("results/*/artifacts/train/*/weights*"))
