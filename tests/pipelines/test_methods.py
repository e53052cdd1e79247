"""The study that compares the smoothing methods."""

from pipelines.methods import table
from tests.pipelines.stages import assert_table_is_rebuilt


def test_the_table_is_rebuilt_from_the_committed_scores(enter):
    enter("methods")
    assert_table_is_rebuilt(table.main, "methods")
