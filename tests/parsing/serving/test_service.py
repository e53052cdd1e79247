"""The export as a service meets it: a real model, TensorFlow alone, and very many requests."""

import json
import os
import shutil
import sys

import pytest
import tensorflow as tf

import loras_keras as lk
from loras_keras.parsing.serving.saved_model import differences
from tests.helpers import run, run_python
from tests.parsing.serving.awkward import awkward_strings

pytestmark = pytest.mark.slow

ANSWER = """
import importlib.util, json, sys
import tensorflow as tf
assert not any(map(importlib.util.find_spec, ["loras_keras", "keras_hub", "tensorflow_text"]))
loaded, rows, answers = tf.saved_model.load(sys.argv[1]), json.load(sys.stdin), {}
for first in range(0, len(rows), 50):
    batch = [row.encode("utf-8", "surrogatepass") for row in rows[first : first + 50]]
    for key, x in loaded.signatures["serving_default"](utterance=tf.constant(batch)).items():
        answers.setdefault(key, []).extend(x.numpy().tolist())
print(json.dumps(answers, default=bytes.decode))
"""


def test_a_snips_model_answers_alike_with_tensorflow_alone(data_dir, tmp_path):
    if not (model := os.environ.get("LORAS_SNIPS_MODEL")):
        pytest.skip("needs LORAS_SNIPS_MODEL, the folder that `loras train snips` wrote")
    parser, python = lk.Parser.load(model), tmp_path / "env/bin/python"
    run(sys.executable, "-m", "venv", tmp_path / "env")
    run(python, "-m", "pip", "install", "--no-compile", f"tensorflow=={tf.__version__}")
    rows = [row.utterance for row in lk.data.read("snips", "test")]
    rows += awkward_strings(3000, rows)
    command = python, "-I", "-c", ANSWER, lk.export(parser, tmp_path / "export")
    answers = json.loads(run(*command, input=json.dumps(rows)).stdout)
    shutil.rmtree(tmp_path)
    assert len(answers["tree"]) == 3700
    served = {key: tf.constant(values) for key, values in answers.items()}
    assert differences(parser, lambda utterance: served, rows) == []


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("onednn", "settled"), [("0", 1), ("1", 5)])
def test_memory_stays_flat_over_100_000_utterances(parser, tmp_path, onednn, settled):
    """oneDNN first fills a cache of fixed size, with an entry for each shape that it meets."""
    code = f"""
        import json, random, re, string
        import tensorflow as tf
        loaded = tf.saved_model.load({str(lk.export(parser, tmp_path))!r})
        generator, megabytes = random.Random(0), []
        for first in range(0, 100_000, 100):
            words = ("".join(generator.choices(string.ascii_lowercase, k=6)) for _ in range(100))
            rows = [f"water the {{word}} for {{first + i}} minutes" for i, word in enumerate(words)]
            loaded.signatures["serving_default"](utterance=tf.constant(rows))
            status = open("/proc/self/status").read()
            megabytes.append(int(re.findall(r"VmRSS:\\s*(\\d+)", status)[0]) / 1000)
        print(json.dumps([round(max(megabytes[i : i + 100])) for i in range(0, 1000, 100)]))
    """
    peaks = json.loads(run_python(code, env={"TF_ENABLE_ONEDNN_OPTS": onednn}))
    print("the most MB in each 10,000 rows:", peaks)
    assert max(peaks) < 1.05 * peaks[settled - 1]
