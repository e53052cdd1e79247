"""The study of wrong labels."""

import numpy as np
import pytest

from pipelines.wrong_labels import cifar10n, table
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


@pytest.mark.ci
def test_the_crowds_labels_are_matched_to_images_by_their_order_in_a_class(tmp_path):
    import torch

    keys = "clean_label", "aggre_label", "random_label1", "random_label2", "worse_label"
    columns = np.array([[6, 9, 6], [6, 9, 1], [6, 2, 1], [0, 0, 0], [4, 2, 1]])
    torch.save(dict(zip(keys, columns, strict=True)), tmp_path / "labels.pt")
    cifar10n.main(tmp_path / "labels.pt", tmp_path / "labels.csv")
    assert (tmp_path / "labels.csv").read_text().split() == [
        "file,clean,majority,one_person,worst",
        "train/frog/0000.jpg,6,6,6,4",
        "train/truck/0000.jpg,9,9,2,2",
        "train/frog/0001.jpg,6,1,1,1",
    ]
