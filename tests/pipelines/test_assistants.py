"""The study of the default parser beside other tools."""

from collections import Counter

import numpy as np
import pytest

from pipelines.assistants import table, thresholds
from pipelines.assistants.tasks import draw
from pipelines.common.params import read_params
from tests.pipelines.stages import assert_table_is_rebuilt


def test_the_table_is_rebuilt_from_the_committed_scores(enter):
    enter("assistants")
    assert_table_is_rebuilt(table.main, "assistants")


def test_splits_are_counted_as_refused_kept_or_missed():
    confidences, correct = np.linspace(0.1, 1, 200), np.full(200, True)
    assert thresholds.over_splits(confidences, correct, 50, 0.9)[:4] == ["0", "100", "0", "100.0%"]
    assert thresholds.over_splits(confidences, correct, 20, 0.9)[:4] == ["100", "0", "0", ""]


@pytest.mark.usefixtures("tiny_data")
def test_a_sample_has_its_rows_and_spare_ones_validate():
    first, second = (draw({"data": "banking77", "rows_an_intent": 1}, seed) for seed in (0, 1))
    assert set(Counter(row.tree.name for row in first.train).values()) == {1}
    assert len(first.train) + len(first.validation) == 20
    assert first.train != second.train
    assert len(draw({"data": "snips", "rows": 7}, 0).train) == 7


@pytest.mark.slow
@pytest.mark.usefixtures("tiny_data")
def test_setfit_runs(enter):
    pytest.importorskip("setfit", reason="needs the bench extra")
    from pipelines.assistants.baselines import setfit

    enter("assistants")
    params = read_params()["systems"]["setfit"]["params"]
    params["training"]["max_steps"] = 1
    assert 0 <= setfit(draw({"data": "clinc150"}, 0), params, 0)["scope_auroc"] <= 1
