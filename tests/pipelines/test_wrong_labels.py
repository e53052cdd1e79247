"""The study of wrong labels."""

import numpy as np

from pipelines.wrong_labels import table
from pipelines.wrong_labels.tasks import with_mistakes
from tests.pipelines.stages import assert_table_is_rebuilt


def test_the_table_is_rebuilt_from_the_committed_scores(enter):
    enter("wrong_labels")
    assert_table_is_rebuilt(table.main, "wrong_labels")


def test_a_share_of_each_class_is_mistaken_for_three_others():
    labels = np.arange(10_000) % 10
    given = with_mistakes(labels, 0.3, 10)
    assert abs((given != labels).mean() - 0.3) < 0.02
    assert {len(set(given[labels == k])) for k in range(10)} == {4}
