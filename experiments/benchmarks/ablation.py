"""What each part of the default ensemble brings, on 24 tables at 100 labels."""

import pandas as pd

from experiments.benchmarks.protocol import (
    LABELS,
    SEEDS,
    TARGET,
    error,
    load_table,
    split,
    table_names,
)
from experiments.benchmarks.results_page import markdown, ratios, write_page
from genens import AgreementEnsemble, Rounds


def run(name, seed):
    visible, truth = split(load_table(name), seed)
    X, y = visible.drop(columns=TARGET), visible[TARGET]
    models = {
        "default": AgreementEnsemble(),
        "no agreement": AgreementEnsemble(agreement_weight=0),
        "no generative agents": AgreementEnsemble(without=["generative"]),
        "equal trust": AgreementEnsemble(
            consensus="vote", schedule=Rounds(folds=0, calibrate=False)
        ),
        "trust from training rows": AgreementEnsemble(schedule=Rounds(folds=0)),
        "no unlabelled rows": AgreementEnsemble(),
    }
    errors = {"table": name}
    for variant, model in models.items():
        rows = slice(LABELS if variant == "no unlabelled rows" else None)
        model.set_params(random_state=seed).fit(X[rows], y[rows])
        errors[variant] = error(model.predict(X), visible, truth)
    return errors


def main():
    runs = pd.DataFrame([run(name, seed) for name in table_names() for seed in SEEDS])
    errors = runs.groupby("table").mean()
    table = pd.concat([errors.round(1), ratios(errors, errors.default).round(2)])
    note = "Error in percent at 100 labels. The ratios are to the default."
    write_page("ablation", "Ablation", [note, markdown(table)])


if __name__ == "__main__":
    main()
