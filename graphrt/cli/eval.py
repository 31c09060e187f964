"""`graphrt eval`."""

import json
import math
import sys
from pathlib import Path

import click

from graphrt.cli.choice import ModelChoice, model_command
from graphrt.cli.help import CommandWithHeadings
from graphrt.cli.options import json_option
from graphrt.cli.outputs import prepare_output, say_written
from graphrt.cli.pictures import picture_job, picture_options
from graphrt.cli.reporting import INPUT_FAILED
from graphrt.text import table

_USUAL_THRESHOLD = 0.001
_METRICS = ("bbox", "segm", "keypoints")


def _as_metrics(context: click.Context, option: click.Parameter, text: str | None) -> list[str] | None:
    if text is None:
        return None
    return [click.Choice(_METRICS).convert(name.strip(), option, context) for name in text.split(",")]


def _as_sigmas(context: click.Context, option: click.Parameter, text: str | None) -> list[float]:
    if text is None:
        return []
    try:
        sigmas = [float(value) for value in text.split(",")]
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if not all(0 < sigma < math.inf for sigma in sigmas):
        raise click.BadParameter("each must be a number above 0, such as 0.05")
    return sigmas


@click.command("eval", cls=CommandWithHeadings)
@model_command
@click.argument("annotations", type=click.Path(path_type=Path))
@click.argument("pictures", required=False, type=click.Path(path_type=Path))
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), metavar="FILE", help="Save the detections as COCO results."
)
@click.option(
    "--metrics", metavar="A,B", callback=_as_metrics, help="What to score beside bbox: segm, keypoints or both."
)
@click.option("--sigmas", metavar="S,S", callback=_as_sigmas, help="How far each keypoint may stray, as in COCO's OKS.")
@json_option
@picture_options
def evaluate(
    choice: ModelChoice,
    annotations: Path,
    pictures: Path | None,
    output: Path | None,
    metrics: list[str] | None,
    sigmas: list[float],
    as_json: bool,
    cluster: str | None,
) -> None:
    """Score a detector on labelled pictures, by COCO's mAP.

    MODEL is a file or a zoo name, and ANNOTATIONS a COCO .json file. PICTURES is the folder of the pictures that it
    lists, by default its own folder.

    Unless it is given, --conf is 0.001, as is usual for mAP. Masks and keypoints are scored too, if both MODEL and
    ANNOTATIONS have them.
    """
    from graphrt.formats.files import write_bytes
    from graphrt.jobs.contents import contents_of
    from graphrt.jobs.evaluation import Evaluation

    if pictures and annotations.is_dir():  # They were given the other way round.
        annotations, pictures = pictures, annotations
    if annotations.is_dir():
        raise click.UsageError(f"{annotations} is a folder; also name the COCO .json file with the annotations")
    detector = choice.with_default("conf", _USUAL_THRESHOLD).detector(one_thread=bool(cluster))
    if output:
        prepare_output(output, keep=[annotations, *choice.files_read])
    evaluation = Evaluation(annotations, pictures, contents_of(detector), metrics=metrics, sigmas=sigmas)
    records_masks = "segm" in evaluation.metrics
    with picture_job(detector, evaluation.sources, cluster, prints_results=False, records_masks=records_masks) as job:
        results = list(evaluation.results(job.records()))
    if output:
        write_bytes(output, json.dumps(results).encode())
        say_written(output)
    scores = {metric: evaluation.score(results, metric) for metric in evaluation.metrics}
    box_scores = scores.pop("bbox")
    if as_json:
        counts = {"pictures": len(evaluation.sources), "failed": len(job.failed), "detections": len(results)}
        click.echo(json.dumps(counts | box_scores | scores, indent=2))
    else:
        click.echo(f"{len(evaluation.sources)} pictures, {len(results)} detections")
        click.echo(_as_table("metric", box_scores))
        for metric, figures in scores.items():
            click.echo("\n" + _as_table(metric, figures))
    if job.failed:
        click.echo(f"{len(job.failed)} picture(s) failed, and their objects count as missed", err=True)
        sys.exit(INPUT_FAILED)


def _as_table(heading: str, figures: dict[str, float | None]) -> str:
    rows = [[name, "none" if value is None else f"{value:.4f}"] for name, value in figures.items()]
    return table([heading, "value"], rows, left_columns=1)
