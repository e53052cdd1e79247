"""Values that look like another kind do not mislead the inference of a slot's kind."""

import pytest

from loras_keras.parsing.values.inference import infer_kind


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["first", "second", "twenty first", "3rd"], "number"),
        (["the first", "the second", "May 3rd"], "date"),
        (["tomorrow at 5", "7 pm", "Friday", "at noon", "0630"], "datetime"),
        (["11", "12", "07", "21", "0630"], None),
    ],
)
def test_the_kind_fits_the_values(values, kind):
    assert infer_kind(values, "en") == kind
