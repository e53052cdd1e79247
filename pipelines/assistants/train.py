"""Trains and scores the systems of one task, or only those named. Finished runs are kept."""

from pipelines.assistants.baselines import setfit, tfidf
from pipelines.assistants.parser import parser
from pipelines.assistants.study import open_scores, runs_of
from pipelines.assistants.tasks import draw
from pipelines.common.grid import Run
from pipelines.common.params import Values, read_params
from pipelines.common.provenance import code_of

TOOLS = {"parser": parser, "tfidf": tfidf, "setfit": setfit}


def main(task: str, *systems: str) -> None:
    params = read_params()

    def train(run: Run) -> Values:
        system = params["systems"][run["system"]]
        rows = draw(params["tasks"][task], run["sample"])
        return TOOLS[system["tool"]](rows, system["params"], run["sample"])

    scores_of = open_scores(params, task, code_of("assistants", "train")).finishing(train)
    for run in runs_of(params, task):
        if run["system"] in systems or not systems:
            accuracy = scores_of(run)["intent_accuracy"]
            print(f"{task}, {run['system']}, sample {run['sample']}: {accuracy:.1%} of intents")
