import keras

import loras_keras as lk
from loras_keras.registration import NAMES
from tests.helpers import run_python


def test_every_registered_class_has_a_stand_in():
    assert all([lk.layers, lk.losses, lk.metrics, lk.calibration])
    ours = {name for name in keras.saving.get_custom_objects() if name.startswith("loras_keras")}
    assert ours == {f"{package}>{name}" for package in NAMES for name in NAMES[package].split()}


def test_a_model_loads_where_keras_is_imported_after_the_package(tmp_path):
    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(3)])
    model.compile(
        "adam", lk.losses.LoRAS(3, from_logits=True), metrics=[lk.metrics.NegativeLogLikelihood()]
    )
    model.save(tmp_path / "model.keras")
    code = f"""
        import sys, loras_keras
        assert not {{"keras", "tensorflow"}} & set(sys.modules)
        import keras
        model = keras.saving.load_model({str(tmp_path / "model.keras")!r})
        print(type(model.loss) is loras_keras.losses.LoRAS)
    """
    assert run_python(code).split() == ["True"]
