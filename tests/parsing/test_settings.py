import pytest

from loras_keras.errors import InputError
from loras_keras.parsing.settings import make_settings, read_config
from tests.helpers import ROOT

MERGES = "a0: &a0 {k: v}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(11)
)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"learning_rat": 1}, "unknown setting 'learning_rat'; did you mean 'learning_rate'"),
        ({"zzz": 1}, "the settings are backbone, network, seed"),
        ({"alpha": 1.5}, "alpha should be less than 1, got 1.5"),
        ({"alpha": "nan"}, "alpha should be"),
        (
            {"smoothing": "more"},
            "'none', 'uniform', 'loras', .* or '.*', got 'more'",
        ),
        ({"epochs": 0}, "epochs should be greater than or equal to 1"),
    ],
)
def test_mistakes_are_named(values, message):
    with pytest.raises(InputError, match=message):
        make_settings(values)


def test_a_plain_config(tmp_path):
    (tmp_path / "c.yaml").write_text("learning_rate: 1e-6\ntagging: off\nsmoothing: None\n")
    settings = make_settings(read_config(tmp_path / "c.yaml"))
    assert (settings.learning_rate, settings.tagging, settings.smoothing) == (1e-6, False, "none")


def test_the_pipeline_parameters_are_a_config():
    assert "rank" in read_config(ROOT / "params.yaml", "loras")
    uniform = read_config(ROOT / "params.yaml")
    assert (uniform["smoothing"], uniform["final_alpha"]) == ("uniform", 0.005)
    assert "rank" not in uniform


def test_a_section_of_a_config_does_not_choose_the_method(tmp_path, caplog):
    (tmp_path / "c.yaml").write_text("methods: {uniform: {alpha: 0.3}, loras: {alpha: 0.2}}")
    assert read_config(tmp_path / "c.yaml") == {}
    assert "until `smoothing` names one" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nalpha: [\n", r"c.yaml:\d: not valid YAML"),
        ("seed: 1\nseed: 2\n", "c.yaml:2: the key 'seed' is given twice"),
        ("seed: 2027-13-45\n", "c.yaml:1: not valid YAML"),
        pytest.param(MERGES, "aliases expand the file", id="aliases"),
        ("seed = 1\n", "must hold `key: value` lines"),
        ("train:\n  epoch: 3\n", "c.yaml: unknown setting 'epoch'"),
        ("methods:\n  lora:\n    alpha: 0.2\n", "got 'lora'"),
    ],
)
def test_bad_configs(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_config(tmp_path / "c.yaml")
