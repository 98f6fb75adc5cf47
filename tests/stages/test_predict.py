"""A delivery that arrives before the freeze, scored by a model of two imported sequences."""

import numpy as np
import pandas as pd
import pytest

from radlake.errors import Refusal
from radlake.lake.record import Record, settings_keys
from radlake.predict import load_model
from radlake.stages import freeze, predict
from radlake.stages.context import Context
from tests.models.cohorts import survival

FEATURES = [f"original_glcm_F{j}" for j in range(4)]


@pytest.mark.parametrize("on_spark", [False, True])
def test_a_centre_without_outcomes_is_refused_until_the_freeze_accepts_it(
    tmp_path, run_study, monkeypatch, on_spark
):
    monkeypatch.setattr(predict, "MOST_IN_DRIVER", 118 if on_spark else 119)
    rng, centres = np.random.default_rng(0), np.repeat(["a", "b", "new"], 20)
    people = pd.DataFrame({"centre": centres, "subject": [f"S{i:02}" for i in range(60)]})
    truth = rng.poisson(4, (2, 60, 4)).astype(float)
    days, dead = survival(rng, 0.5 * (truth[0, :, 0] - 4))
    people.assign(days=days, dead=dead * 1)[:40].to_csv(tmp_path / "clinical.csv", index=False)
    shift = np.repeat([0, 2, 30], 20)[:, None]
    blocks = {
        name: pd.DataFrame(own + shift, columns=FEATURES) for name, own in zip("AB", truth, strict=True)
    }
    rows = pd.concat(people.join(values).assign(sequence=name) for name, values in blocks.items())
    rows[:-1].to_csv(tmp_path / "features.csv", index=False)
    experiment = {"name": "os", "kind": "survival", "time": "days", "event": "dead", "combine": "sequences"}
    settings = {
        "name": "s",
        "lake": str(tmp_path / "lake"),
        "sources": {"features": str(tmp_path / "features.csv")},
        "clinical": {"path": str(tmp_path / "clinical.csv"), "columns": ["days", "dead"]},
        "harmonization": {"methods": ["scores+combat"]},
        "experiments": experiment | {"predictors": {}, "penalty": 1, "folds": 2, "bootstraps": 100},
    }
    context = run_study(settings, "sheets", "harmonize", "evaluate", "models", spark=False)
    context = Context(context.study, console=context.console)
    record = Record(name="s", stages=settings_keys(context.study))
    record.write(context.study)
    wide = pd.concat([people, *(v.add_prefix(f"{name}/none/none/") for name, v in blocks.items())], axis=1)

    def scored():
        newly_refused = predict.run(context, record, {}).newly_refused
        return newly_refused, context.lake.sql("FROM predictions ORDER BY subject")

    refused, before = scored()
    assert ("spark" in vars(context)) == on_spark
    assert refused == 20 and before["reason"][40:].str.startswith("centre 'new' is not in the fit").all()
    assert before["in_training"].tolist() == [True] * 40 + [False] * 20
    with pytest.raises(Refusal, match="row 40: centre 'new' is not in the fit"):
        load_model(context.study).predict(wide)

    freeze.run(context, record)
    _, after = scored()
    pd.testing.assert_frame_equal(after[:40].drop(columns="key"), before[:40].drop(columns="key"))
    assert after["reason"].dropna().tolist() == ["there are no features of B/none/none; supply them"]
    np.testing.assert_allclose(
        after["risk"][:59], load_model(context.study).predict(wide[:59])["risk"], atol=1e-12
    )
    assert abs(after["risk"][40:].mean() - after["risk"][:40].mean()) < after["risk"][:40].std() / 2

    done = context.tasks_run, context.lake.versions(["predictions", "fits"])
    assert scored()[0] == 0
    assert (context.tasks_run, context.lake.versions(["predictions", "fits"])) == done
