"""Write the JSON file and the self-contained HTML report."""

import base64
import json
from collections.abc import Iterator
from pathlib import Path

import jinja2

from usv_derain.core.output_files import atomic_write
from usv_derain.evaluation import table
from usv_derain.evaluation.distributed import Evaluation
from usv_derain.evaluation.error_gallery import ErrorExample, sort_examples
from usv_derain.evaluation.methods import is_deployable
from usv_derain.evaluation.scoring import JobResult


def write_json(evaluation: Evaluation, path: Path) -> None:
    with atomic_write(path) as temp_path:
        temp_path.write_text(json.dumps(evaluation.summary, indent=1, allow_nan=False) + "\n")


def _list_errors(result: JobResult) -> Iterator[tuple[str, list[ErrorExample], list[ErrorExample]]]:
    """Yield the name, the worst misses and the worst false alarms of each deployable method that has labels."""
    for name, record in result.records.items():
        if record.matches and is_deployable(name, result.baselines[name]):
            yield name, sort_examples(record.errors.misses), sort_examples(record.errors.false_alarms)


def write_html(evaluation: Evaluation, path: Path) -> None:
    from usv_derain.evaluation import charts

    environment = jinja2.Environment(loader=jinja2.PackageLoader("usv_derain.evaluation", ""), autoescape=True)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    scores = evaluation.summary
    pooled_sections = [(summary, None) for summary in scores["pooled"]]
    recording_sections = list(zip(scores["recordings"], evaluation.results, strict=True))
    template = environment.get_template("report.html.jinja")
    html = template.render(
        scores=scores,
        sections=pooled_sections + recording_sections,
        table=table,
        charts=charts,
        list_errors=_list_errors,
    )
    with atomic_write(path) as temp_path:
        temp_path.write_text(html, "utf-8", "replace")
