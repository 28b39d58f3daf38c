import re
from pathlib import Path

from sklearn.datasets import load_digits

from genens import load_model


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    readme = (Path(__file__).parents[1] / "README.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert "Estimate(accuracy" in capsys.readouterr().out
    assert load_model("digits.genens").score(*load_digits(return_X_y=True)) > 0.8
