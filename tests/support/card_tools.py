"""Fit and save cards with optbinning and scorecardpy. This runs in their own environment."""

import sys
import warnings

import pandas as pd


def main(table):
    import scorecardpy as sc
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    rows = pd.read_csv(table)
    event = (rows.pop("Status") == "bad").astype(int)
    scale = {"pdo": 20, "odds": 50, "scorecard_points": 600}
    card = Scorecard(
        BinningProcess(list(rows), special_codes=[100]), LogisticRegression(), "pdo_odds", scale
    ).fit(rows, event, metric_missing="empirical", metric_special="empirical")
    card.table().to_csv("optbinning.csv")
    card.table("detailed").to_csv("optbinning-detailed.csv", index=False)

    labelled = rows.assign(event=event)
    bins = sc.woebin(labelled, "event", special_values={"Age": [30]}, no_cores=1)
    evidence = sc.woebin_ply(labelled, bins, no_cores=1).drop(columns="event")
    other = sc.scorecard(bins, LogisticRegression().fit(evidence, event), evidence.columns)
    pd.concat(other).to_csv("scorecardpy.csv")
    points = {"optbinning": card.score(rows), "scorecardpy": sc.scorecard_ply(rows, other)["score"]}
    pd.DataFrame(points).to_csv("points.csv", index=False)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(sys.argv[1])
