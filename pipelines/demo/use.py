"""Points `params.yaml` at a team's own data, and at the default parser."""

from pathlib import Path

from ruamel.yaml import YAML


def main(data: str) -> None:
    yaml, path = YAML(), Path("params.yaml")
    params = yaml.load(path)
    params["data"] = data
    if params["backbone"] == "tiny":
        params["backbone"] = "auto"
    yaml.dump(params, path)
    print(f"params.yaml now names the data {data} and the backbone {params['backbone']}.")
