from dataclasses import replace

import keras
import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf
from numpy.testing import assert_allclose

import loras_keras as lk
from loras_keras.errors import InputError
from loras_keras.parsing.backbones.loading import load_backbone
from loras_keras.parsing.grammars.top import TopGrammar
from loras_keras.parsing.networks.pointer_generator import PointerGenerator
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.training import defaults
from loras_keras.parsing.training.batches import collate, epoch_order, make_dataset, make_targets
from loras_keras.parsing.training.checkpoint import RunState
from loras_keras.parsing.training.clusters import with_clusters
from loras_keras.parsing.training.loop import judge_epoch
from loras_keras.parsing.training.objective import Objective
from loras_keras.parsing.training.optimizer import FusedAdam, make_optimizer
from loras_keras.parsing.training.smoothing import warn_of_unused
from tests.helpers import example, run

ROWS = [replace(row, split=None) for row in lk.data.read("demo", "train")[:64]]
GRAMMAR = TopGrammar.learn(ROWS)


@pytest.fixture(scope="module")
def start():
    return load_backbone("tiny", [row.utterance for row in ROWS])


@pytest.fixture(scope="module")
def targets(network):
    return make_targets(ROWS, network)


@pytest.fixture(scope="module")
def network(start):
    return PointerGenerator(start, GRAMMAR, make_settings({}))


def objective(network, targets, **settings):
    model = Objective(network, defaults.complete(make_settings(settings), 64), targets)
    model.compile("sgd")
    return model


def test_a_row_costs_the_same_whatever_its_batch(network, targets):
    model = objective(network, targets)
    alone = [model(collate([target], 1))[0] for target in targets[:4]]
    assert_allclose(model(collate(targets[:4], 1)), alone, rtol=1e-5)


@pytest.mark.parametrize("support", ["vocabulary", "candidates"])
def test_the_methods_differ_only_in_their_smoothing(network, targets, support):
    def losses(**settings):
        return objective(network, targets, support=support, **settings)(collate(targets[:4], 1))

    assert_allclose(losses(smoothing="loras", eta=0), losses(smoothing="uniform"), rtol=1e-5)
    assert_allclose(losses(smoothing="uniform", alpha=0), losses(smoothing="none"), rtol=1e-6)
    assert np.all(losses(smoothing="uniform") != losses(smoothing="none"))


def test_confusion_trains_l_and_only_adds_noise(network, targets):
    batch, model = collate(targets[:4], 1), objective(network, targets, smoothing="confusion")
    hard = objective(network, targets, smoothing="none")(batch)
    assert_allclose(objective(network, targets, smoothing="confusion", alpha=0)(batch), hard, 1e-6)
    with tf.GradientTape() as tape:
        loss = model(batch)
    assert np.all(loss != hard)
    assert np.ptp(tf.convert_to_tensor(tape.gradient(loss, model.label_embeddings))) > 0


def test_structural_smoothing_gives_each_row_the_alpha_of_its_cluster(network, targets):
    settings = make_settings({"smoothing": "structural", "clusters": 2, "beta": 0.8})
    rows, ratios = with_clusters(targets, network, settings)
    alphas = [0.1 * ratios[row["cluster"]] for row in rows]
    assert np.mean(alphas) == pytest.approx(0.1)
    model = Objective(network, defaults.complete(settings, 64), rows, ratios)
    chosen = [int(np.argmin(alphas)), int(np.argmax(alphas))]
    assert alphas[chosen[0]] < alphas[chosen[1]]
    for i, found in zip(chosen, model(collate([rows[i] for i in chosen], 1)), strict=True):
        uniform = objective(network, targets, smoothing="uniform", alpha=alphas[i])
        assert_allclose(found, uniform(collate([targets[i]], 1))[0], rtol=1e-5)
    assert with_clusters(targets[:1] * 3, network, settings)[1] == []  # one intent: uniform


@pytest.mark.parametrize(("step", "alpha"), [(0, 0.2), (23, 0.2), (28, 0.1), (33, 0), (39, 0)])
def test_alpha_is_annealed_by_the_step(network, targets, step, alpha):
    options = {"smoothing": "uniform", "epochs": 20}  # 40 steps
    model = objective(network, targets, alpha=0.2, final_alpha=0, batch_size=32, **options)
    model.optimizer.iterations.assign(step)
    fixed = objective(network, targets, alpha=alpha, batch_size=32, **options)
    assert_allclose(model(batch := collate(targets[:4], 1)), fixed(batch), rtol=1e-5)


def test_loras_among_few_candidates_says_that_it_hardly_smooths(network, targets):
    assert (
        "--smoothing confusion"
        in objective(network, targets, smoothing="loras", support="candidates").hard_label_notice()
    )
    assert objective(network, targets, smoothing="loras").hard_label_notice() is None


def test_bfloat16_stays_close_and_every_weight_gets_a_gradient(network, targets):
    batch = collate(targets[:4], 1)
    exact, half = (
        objective(network, targets, smoothing="loras", precision=p)
        for p in ("float32", "mixed_bfloat16")
    )
    assert 0 < np.max(abs(half(batch) / exact(batch) - 1)) < 0.01
    with tf.GradientTape() as tape:
        loss = half(batch, training=True)
    for gradient in tape.gradient(loss, half.trainable_weights):
        assert np.isfinite(tf.convert_to_tensor(gradient)).all()


def test_an_epoch_has_each_row_once_in_batches_of_similar_length(targets):
    batches = epoch_order(targets, 10, seed=0, epoch=0)
    assert sorted(i for batch in batches for i in batch) == list(range(64))
    assert batches == epoch_order(targets, 10, 0, 0) != epoch_order(targets, 10, 0, 1)
    padded = sum(collate([targets[i] for i in batch], 1)["ids"].size for batch in batches)
    assert padded < 1.15 * sum(len(target["ids"]) for target in targets)


def test_no_epoch_waits_for_the_autotuner(targets):
    assert make_dataset(targets, 1, make_settings({})).options().autotune.enabled is False


def test_fused_adam_equals_keras_adam():
    gradients = np.random.default_rng(0).normal(size=(6, 2, 3)).astype("float32")
    results = []
    for optimizer in FusedAdam(0.1), keras.optimizers.Adam(0.1):
        variables = [keras.Variable(np.ones(3, "float32")) for _ in range(2)]
        for step in gradients:
            optimizer.apply(list(map(tf.constant, step)), variables)
        results.append([variable.numpy() for variable in variables])
    assert_allclose(*results, rtol=1e-4)


@pytest.mark.parametrize(("steps", "warmup", "peak"), [(100, 0.1, 10), (3, 0.1, 0), (1, 0.9, 0)])
def test_the_rate_warms_up_and_decays(steps, warmup, peak):
    optimizer, rates = make_optimizer(0.01, steps, warmup), []
    for step in range(steps + 1):
        optimizer.iterations.assign(step)
        rates.append(float(optimizer.learning_rate))
    assert (np.argmax(rates), max(rates), rates[-1]) == pytest.approx((peak, 0.01, 0), abs=1e-8)
    assert rates[0] > 0


@pytest.mark.parametrize(
    ("flags", "precision"), [({"avx512_bf16"}, "mixed_bfloat16"), (set(), "float32")]
)
def test_bfloat16_is_the_default_where_the_cpu_has_it(monkeypatch, flags, precision):
    monkeypatch.setattr(defaults, "_cpu_flags", lambda: flags)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
    assert defaults.complete(make_settings({}), 100).precision == precision


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, ("uniform", 0.005)),
        ({"alpha": 0.2, "support": None, "final_alpha": None}, ("uniform", 0.005)),
        ({"alpha": 0}, ("uniform", 0)),
        ({"final_alpha": 0}, ("uniform", 0)),
        ({"smoothing": "uniform"}, ("uniform", None)),
        ({"smoothing": "loras"}, ("loras", None)),
        ({"rank": 25}, ("uniform", 0.005)),
        ({"support": "candidates", "final_alpha": 0.02}, ("uniform", 0.02)),
        ({"patience": 3}, ("uniform", 0.005)),
    ],
)
def test_the_default_smoothing_is_annealed_whatever_else_is_set(given, expected):
    chosen = defaults.with_annealing(make_settings(given))
    assert (chosen.smoothing, chosen.final_alpha) == expected


@pytest.mark.parametrize(
    ("given", "warning"),
    [({"rank": 5}, "does not use rank"), ({"patience": 5}, "patience counts only the last")],
)
def test_a_setting_that_would_do_little_gets_a_warning(given, warning, caplog):
    warn_of_unused(defaults.with_annealing(make_settings(given)), given)
    assert warning in caplog.text
    caplog.clear()
    warn_of_unused(make_settings(given | {"smoothing": "loras"}), given)
    assert not caplog.text


@pytest.mark.slow
def test_a_seed_repeats_a_run_which_scores_its_hold_out(tmp_path, caplog):
    rows = [*ROWS, example("watering", "[IN:WATER [SL:ODD water ] ]")]
    weights = []
    for overwrite in (False, True):
        options = {"backbone": "tiny", "smoothing": "loras", "epochs": 2, "seed": 3}
        options["slot_edges"] = "words"
        parser = lk.train(rows, tmp_path / "m", overwrite=overwrite, **options)
        weights.append((tmp_path / "m" / "weights.safetensors").read_bytes())
    assert weights[0] == weights[1]
    assert np.ptp(safetensors.numpy.load(weights[0])["label_embeddings"]) > 0
    assert "water|ing" in caplog.text
    saved, given = lk.evaluate(parser), lk.evaluate(parser, rows)
    assert saved["split"] == given["split"] == "valid"
    assert saved["rows"] == given["rows"] < 10
    assert saved["step_ece"] == given["step_ece"]


@pytest.mark.slow
def test_trains_under_mirrored_strategy_and_stops_early(strategy, tmp_path):
    options = {
        "backbone": "tiny",
        "epochs": 9,
        "patience": 1,
        "smoothing": "loras",
        "learning_rate": 1e-9,
    }
    with strategy.scope():
        parser = lk.train(ROWS, tmp_path / "model", tagging=False, **options)
    assert len(parser.card.history) == 2
    assert parser.parse(["water the orchard"])[0].tree.startswith("[IN:")


def test_mistakes_stop_the_run_before_training(tmp_path, model_folder, monkeypatch):
    monkeypatch.setattr(Objective, "fit", None)
    for name in ("notes.txt", "parser.json", "tokenizer.json", "weights.safetensors"):
        (tmp_path / name).write_text("mine")
    long = replace(example("the " * 300, "[IN:WATER ]", "train"), origin="a.tsv:7")
    cases = [
        (ROWS, model_folder, {}, "already holds a model; pass --overwrite"),
        (ROWS, tmp_path, {"overwrite": True}, "holds other files than a model"),
        (ROWS, tmp_path / "notes.txt" / "model", {}, "cannot write"),
        (ROWS, tmp_path / "m", {"dvclive_dir": tmp_path / "m/a"}, "a folder of its own"),
        (ROWS, tmp_path / "model", {"strategy": "multi_worker"}, "needs a TF_CONFIG"),
        (ROWS, tmp_path / "m", {"smoothing": "confusion", "support": "vocabulary"}, "'candidates'"),
        (ROWS, tmp_path / "m", {"network": "crf"}, "unknown network 'crf'; use one of pointer"),
        (ROWS, tmp_path / "m", {"network": "vocabulary_generator"}, "cannot write these trees"),
        (ROWS, tmp_path / "model", {"epoch": 1}, "did you mean 'epochs'"),
        (ROWS, tmp_path / "model", {"backbone": str(tmp_path)}, "could not load the backbone"),
        (
            [*lk.data.read("demo"), long],
            tmp_path / "model",
            {},
            "a.tsv:7: .*longer than 256 tokens",
        ),
    ]
    for data, out, settings, message in cases:
        with pytest.raises(InputError, match=message):
            lk.train(data, out, **{"backbone": "tiny"} | settings)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"] * 4


@pytest.mark.slow
def test_bart_fast_trains_and_loads_without_the_hub(tmp_path):
    lk.train(ROWS, tmp_path / "model", epochs=1)
    env = {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    assert run("loras", "parse", tmp_path / "model", "hello", env=env).stdout.startswith("[IN:")
    failed = run("loras", "train", "demo", "--out", tmp_path / "other", env=env, check=False)
    assert failed.returncode == 2
    assert "Traceback" not in failed.stderr
    assert "--backbone tiny" in failed.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("final_alpha", "kept"), [(None, [True, True, True, False]), (0.0, [False] * 3 + [True])]
)
def test_the_last_of_the_best_epochs_after_annealing_is_kept(final_alpha, kept):
    settings = make_settings({"patience": 2, "final_alpha": final_alpha, "epochs": 4})
    state, stops = RunState(settings=settings, data_fingerprint=""), []
    for epoch, accuracy in enumerate([0, 0.5, 0.5, 0.25], 1):
        assert judge_epoch(state, epoch, accuracy, 1000) == kept[epoch - 1]
        stops.append(state.finished)
    assert stops == [False, False, False, True]


@pytest.mark.parametrize(("rows", "kept"), [(25, 3), (200, 1)])
def test_on_few_rows_a_lucky_epoch_does_not_beat_a_later_one(rows, kept):
    state = RunState(settings=make_settings({"epochs": 4}), data_fingerprint="")
    for epoch, accuracy in enumerate([0.64, 0.6, 0.56, 0.52], 1):
        judge_epoch(state, epoch, accuracy, rows)
    assert (state.best_epoch, state.best_accuracy) == (kept, 0.64)
