"""Writes the `data` of `params.yaml` as JSON lines."""

from pathlib import Path

from loras_keras.parsing.data.jsonl import to_json
from loras_keras.parsing.data.reading import gather
from loras_keras.utils import atomic
from pipelines.common.params import read_params


def main(out: str) -> None:
    params = read_params()
    data = params["data"]
    sources = [str(source) for source in (data if isinstance(data, list) else [data])]
    columns = {role: str(name) for role, name in (params["columns"] or {}).items()}
    examples = gather(sources, params["format"], params["encoding"], columns=columns or None)
    atomic.write_text(Path(out), "".join(to_json(example) + "\n" for example in examples))
    print(f"Wrote {len(examples):,} rows to {out}")
