"""The study that compares the smoothing methods."""

import pytest

from pipelines.methods import table
from tests.helpers import run
from tests.pipelines.stages import assert_table_is_rebuilt


def test_the_table_is_rebuilt_from_the_committed_scores(enter):
    enter("methods")
    assert_table_is_rebuilt(table.main, "methods-study.md")


@pytest.mark.slow
@pytest.mark.usefixtures("data_dir")
def test_dvc_trains_no_committed_run_again(clone):
    folder = clone / "pipelines" / "methods"
    (folder / "table.md").unlink()
    run("dvc", "repro", "compare@digits", "compare@slots", "compare@next_word", cwd=folder)
    run("dvc", "repro", "--single-item", "table", cwd=folder)
    assert not run("git", "diff", "--stat", cwd=folder).stdout
