import re
from dataclasses import replace
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

from radlake.evaluate.inventory import CentreSignals
from radlake.evaluate.recommendation import batch_effect_rankings
from radlake.evaluate.robust import RobustShares
from radlake.report.figures import centres
from radlake.report.figures.canvas import MAX_PANELS, styled
from radlake.report.figures.rows import MAX_METHODS
from radlake.stages import report
from tests.report.browser import assert_sound, visit
from tests.report.lakes import MARKUP, Grid, context_of, write_lake

SURVIVAL = ["ranking", "concordance-aic", "mse-aic", "performance-batch-effects", "unseen-centres"]
SURVIVAL += ["kaplan-meier", "stability", "stable-refits"]
PLAIN = Grid(centres=("a", "b"), bin_counts=(32,), protocols=("nested",), experiments=("survival",))


def texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def section(folder, name):
    html = re.search(
        rf'<section id="{name}">(.*?)</section>', (folder / "report.html").read_text("utf-8"), re.S
    )
    return " ".join(unescape(re.sub("<[^>]*>", " ", html[1])).split())


def written(context):
    report.run(context)
    return Path(context.study.lake, "report")


def test_every_figure_is_saved_with_its_data(folder):
    wanted = {f"survival-{protocol}-{name}" for protocol in ("nested", "as-published") for name in SURVIVAL}
    wanted |= {"survival-nested-performance-identification", "centre-nested-identification"}
    wanted |= {f"diagnosis-nested-{name}" for name in ("ranking", "calibration")}
    wanted |= {f"diagnosis-nested-performance-{name}" for name in ("batch-effects", "identification")}
    wanted |= {"divergence-nested-similar-features", "divergence-nested-divergence"}
    wanted |= {"batch-effects", "densities-t1wce-tumour-centre", "intensities-t1wce"}
    wanted |= {f"{name}-flow" for name in ("survival", "diagnosis", "centre", "divergence")}
    linked = set(re.findall('href="figures/(.*?)"', (folder / "report.html").read_text("utf-8")))
    assert linked == {f"{name}.{suffix}" for name in wanted for suffix in ("svg", "csv")}
    assert linked == {file.name for file in (folder / "figures").iterdir()}


def test_the_first_screen_quotes_the_corrected_nested_score(full, folder):
    (chosen,) = full.lake.rows(
        "SELECT * FROM recommendations WHERE kind = 'survival' AND protocol = 'nested'"
    )
    assert chosen["corrected_value"] < chosen["value"]
    first = section(folder, "decision")
    assert re.search("T1wce tumour 30 people [^.]* Use nyul normalization with combat harmonization", first)
    assert "C-index {corrected_value:.2f}, 95% interval {corrected_ci_low:.2f} to".format(**chosen) in first
    assert "6% in held-out patients, against 90% untreated" in first
    assert "as-published" not in first and "Balanced accuracy" not in first


def test_a_figures_data_is_the_lakes(full, folder):
    saved = pd.read_csv(folder / "figures/survival-nested-ranking.csv")
    stored = full.lake.sql(
        "SELECT * FROM ranking WHERE kind = 'survival' AND protocol = 'nested' ORDER BY place"
    )
    columns = ["normalization", "harmonization", "value", "ci_low", "ci_high"]
    pd.testing.assert_frame_equal(saved[saved["baseline"].isna()][columns], stored[columns])


def test_as_published_results_say_so_everywhere(folder):
    for name in SURVIVAL:
        stem = folder / f"figures/survival-as-published-{name}"
        assert any("as-published" in text for text in texts(stem.with_suffix(".svg").read_bytes()))
        assert set(pd.read_csv(stem.with_suffix(".csv"))["protocol"]) == {"as-published"}
    text = section(folder, "results-2")
    assert "Every method (as-published)" in text and "scores are optimistic" in text


def test_nothing_shared_names_a_person_or_a_file(full, folder):
    people = full.lake.sql("SELECT subject, person_id, scan_id FROM scans").to_numpy().ravel()
    days = [f"{float(row['value']):.10f}"[:8] for row in full.lake.rows("FROM clinical WHERE name = 'days'")]
    shared = [folder / "report.html", *(folder / "figures").iterdir()]
    for file in shared:
        text = file.read_text("utf-8")
        secrets = [*people, "private-", full.study.lake, *(days if "kaplan" in file.name else ())]
        assert [secret for secret in secrets if secret in text] == [], file.name
    assert people[0][:7] in (folder / "overlays.html").read_text("utf-8")


def test_the_cohort_is_counted_and_exclusions_have_causes(folder):
    text = section(folder, "cohort")
    assert "=1+1 10 10" in text and "All centres 30 30" in text and "leave out 1 further scan." in text
    assert "refused an empty or tiny region 2" in text and "refused another cause 1" in text
    assert "survival T1wce tumour no usable value of days and event 1" in text
    assert "centre =1+1 10 5 (50%) 5 (50%)" in text
    assert "People 30 10 10 10 grade: II 15 (50%) 5 (50%)" in text
    assert list(pd.read_csv(folder / "figures/survival-flow.csv")["n_people"]) == [31, 31, 30, 30]


def test_enrolments_and_withdrawals_are_disclosed(folder):
    assert "2 earlier results withdrawn after a person was forgotten; 1 level enrolled" in section(
        folder, "decision"
    )
    assert "centre =1+1 T1wce 10" in section(folder, "caveats")
    assert "=1+1 enrolled against them" in section(folder, "methods")


def test_names_stay_text_in_figures_and_spreadsheets(folder):
    labels = texts((folder / "figures/intensities-t1wce.svg").read_bytes())
    assert {"=1+1", "_北京"} < set(labels)
    assert any(label.startswith("<img src=x") and label.endswith("$a_1$ & co") for label in labels)
    assert set(pd.read_csv(folder / "figures/intensities-t1wce.csv")["level"]) == {MARKUP, "'=1+1", "_北京"}


@pytest.mark.parametrize("page", ["report.html", "overlays.html"])
def test_pages_are_quiet_and_offline_in_chromium_and_show_markup_as_text(folder, page):
    assert MARKUP in assert_sound(folder / page)


def test_the_browser_check_notices_errors_and_requests(tmp_path):
    (tmp_path / "bad.html").write_text(MARKUP)
    seen = visit(tmp_path / "bad.html")
    assert seen.messages and seen.requests == [(tmp_path / "x").as_uri()] and seen.images == [0]


def test_one_method_at_one_centre_recommends_nothing(tmp_path):
    grid = replace(PLAIN, centres=("only",), normalizations=("none",), harmonizations=("none",))
    folder = written(write_lake(tmp_path, grid))
    first = section(folder, "decision")
    assert "Only the untreated data was tried" in first and "no model worth taking to a new centre" in first
    drawn = {file.stem for file in folder.glob("figures/*.svg")}
    assert drawn == {
        "survival-nested-ranking",
        "survival-nested-kaplan-meier",
        "intensities-t1wce",
        "survival-flow",
    }


def test_without_experiments_the_choice_is_by_batch_effects_and_says_so(tmp_path):
    context = write_lake(tmp_path, replace(PLAIN, experiments=()))
    context.append(
        "ranking",
        batch_effect_rankings(
            CentreSignals(context.lake), RobustShares(context.lake, context.study.robustness), ()
        ),
    )
    text = section(written(context), "decision")
    assert "Use nyul normalization with combat harmonization , because no outcome was modelled" in text
    assert "6% in held-out patients, against 90% untreated and 5% by chance" in text


def test_an_empty_lake_gets_a_page_that_says_it_is_not_up_to_date(full, tmp_path):
    folder = written(context_of(full.study.model_copy(update={"lake": str(tmp_path)})))
    assert "Not up to date" in section(folder, "decision") and "The lake has no result" in section(
        folder, "decision"
    )
    assert "4 experiments without a result" in section(folder, "decision")
    assert "0 of 0, worst first" in (folder / "overlays.html").read_text("utf-8")


def test_a_crowded_figure_says_what_it_left_out_and_saves_it_all(facts):
    row = facts.effects.head(1).drop(columns=["sequence", "normalization"])
    methods = row.merge(
        pd.DataFrame({"normalization": [f"m{n}" for n in range(70)], "sequence": "a"}), how="cross"
    )
    panels = row.merge(
        pd.DataFrame({"normalization": "m0", "sequence": list(map(str, range(30)))}), how="cross"
    )
    with styled():
        chart = centres.effects_chart(pd.concat([methods, panels], ignore_index=True))
    assert (
        f"first {MAX_PANELS} of 31 panels" in chart.caption and f"first {MAX_METHODS} of 70" in chart.caption
    )
    assert len(chart.data) == 100
