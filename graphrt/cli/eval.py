"""`graphrt eval`."""

import json
import sys
from pathlib import Path

import click

from graphrt.cli.common import INPUT_FAILED, ModelChoice, model_command
from graphrt.cli.pictures import picture_job, picture_options
from graphrt.text import table

_USUAL_THRESHOLD = 0.001


@click.command("eval")
@model_command
@click.argument("annotations", type=click.Path(path_type=Path))
@click.argument("pictures", required=False, type=click.Path(path_type=Path))
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Save the detections as COCO results.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@picture_options
def evaluate(
    choice: ModelChoice,
    annotations: Path,
    pictures: Path | None,
    output: Path | None,
    as_json: bool,
    cluster: str | None,
) -> None:
    """Measure MODEL's COCO mAP on the pictures that ANNOTATIONS lists.

    PICTURES is their folder, by default that of ANNOTATIONS. Unless --conf is given, it is 0.001, as is usual for mAP.
    """
    from graphrt.formats.files import write_bytes
    from graphrt.jobs.evaluation import Evaluation

    if pictures and annotations.is_dir():
        annotations, pictures = pictures, annotations
    if output and output.resolve() == annotations.resolve():
        raise click.UsageError("--output would overwrite the annotations")
    detector = choice.with_default("conf", _USUAL_THRESHOLD).detector(one_thread=bool(cluster))
    evaluation = Evaluation(annotations, pictures, detector.labels)
    with picture_job(detector, evaluation.sources, cluster, prints=False) as job:
        results = list(evaluation.results(job.records()))
    if output:
        write_bytes(output, json.dumps(results).encode())
    scores, counts = evaluation.score(results), {"pictures": len(evaluation.sources), "failed": job.failures}
    if as_json:
        click.echo(json.dumps(counts | {"detections": len(results)} | scores, indent=2))
    else:
        rows = [[name, "none" if value is None else f"{value:.4f}"] for name, value in scores.items()]
        click.echo(f"{counts['pictures']} pictures, {len(results)} detections\n{table(['metric', 'value'], rows, 1)}")
    if job.failures:
        click.echo(f"{job.failures} picture(s) failed, and their objects count as missed", err=True)
        sys.exit(INPUT_FAILED)
