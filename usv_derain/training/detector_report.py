"""Score the old and the new detector on the validation split, through the pipeline that a node runs."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from usv_derain.core.frames import get_size
from usv_derain.core.options import replace_options
from usv_derain.core.progress import create_progress_bar
from usv_derain.core.settings import Settings
from usv_derain.core.terminal import create_console, escape_unprintable, print_table
from usv_derain.evaluation.class_mapping import ClassMapping
from usv_derain.evaluation.dataset_manifest import ModelLabelIndex
from usv_derain.evaluation.detection_metrics import Matches, compute_gain_interval
from usv_derain.evaluation.label_files import FrameLabels
from usv_derain.evaluation.methods import MIN_CONFIDENCE, list_reported_classes
from usv_derain.evaluation.samples import Sample
from usv_derain.evaluation.scoring import score_samples
from usv_derain.evaluation.summary import MIN_BLOCK_COUNT
from usv_derain.messages.encodings import read_image
from usv_derain.pipeline.pipeline import Pipeline
from usv_derain.training.detector_data import LabeledImage
from usv_derain.training.sources import DatasetSplit

MAX_IMAGE_COUNT = 500
# A smaller change in AP50 or recall counts as none.
MIN_CHANGE = 0.01
MIN_RELIABLE_LABEL_COUNT = 30
HEADER = ("Class", "Labels", "AP50", "Recall", "False alarms", "Threshold")


@dataclass(frozen=True)
class ClassComparison:
    name: str
    old: Matches
    new: Matches
    image_count: int
    # True for a type of ship or buoy, whose false alarms are already in those of its group.
    is_subtype: bool = False

    @property
    def recalls(self) -> list[float]:
        return [each.compute_recall_by_size()["all"] or 0 for each in (self.old, self.new)]

    def format_row(self) -> list[str]:
        label_count, (old_recall, new_recall) = len(self.old.ground_truth), self.recalls
        changes = [f"{self.old.ap50:.3f} to {self.new.ap50:.3f}", f"{old_recall:.2f} to {new_recall:.2f}"]
        changes = changes if label_count else ["-", "-"]
        changes.append(f"{self.old.count_false_positives()} to {self.new.count_false_positives()}")
        return [self.name, str(label_count), *changes, f"{self.new.recommend_threshold() or '-'}"]

    def list_changes(self, sign: int) -> Iterator[str]:
        """Describe the gains if `sign` is 1, and the losses if it is -1."""
        for metric, (old, new) in {"AP50": (self.old.ap50, self.new.ap50), "recall": self.recalls}.items():
            if len(self.old.ground_truth) and sign * (new - old) >= MIN_CHANGE:
                yield f"{metric} of {self.name} {'rose' if sign > 0 else 'fell'} from {old:.3f} to {new:.3f}"

    def has_clear_gain(self) -> bool:
        is_measurable = len(self.old.ground_truth) and self.image_count >= MIN_BLOCK_COUNT
        return bool(is_measurable and compute_gain_interval(self.old, self.new, self.image_count, 1)[0] > 0)


def format_training_verdict(comparisons: Sequence[ClassComparison]) -> str:
    gains, losses = ("; ".join(text for each in comparisons for text in each.list_changes(sign)) for sign in (1, -1))
    if losses:
        verdict = f"The new weights are WORSE than the old ones{' in part' if gains else ''}: {losses}."
        verdict += f" However, {gains}." if gains else ""
    elif gains and any(each.has_clear_gain() for each in comparisons):
        verdict = f"The new weights are better than the old ones: {gains}."
    else:
        verdict = "The new weights are not clearly better than the old ones"
        verdict += f": {gains}, which may be chance." if gains else "."
    groups = [each for each in comparisons if not each.is_subtype]
    old = sum(each.old.count_false_positives() for each in groups)
    new = sum(each.new.count_false_positives() for each in groups)
    return verdict + (f" False alarms rose from {old} to {new}." if new > old else "")


def print_detector_report(
    images: DatasetSplit[LabeledImage], class_names: Sequence[str], settings: Settings, new_path: Path
) -> None:
    """`settings` are the deployed ones, whose `detector_model` is the old weights."""
    validation = images.validation[:: 1 + (len(images.validation) - 1) // MAX_IMAGE_COUNT]
    # PyTorch, because compiling for each image size would take longer than the scoring.
    settings = replace_options(settings, backend="torch", classes=(), stages=(*settings.stages, "detect"))
    new_settings = replace_options(settings, detector_model=str(new_path), class_confidence=())
    pipelines = {
        name: Pipeline(each, candidate_score=MIN_CONFIDENCE, allow_fallback=False)
        for name, each in (("old", settings), ("new", new_settings))
    }
    mapping = ClassMapping.from_label_names(class_names, (), list(map(list_reported_classes, pipelines.values())))
    model_labels, uncorrected_count = ModelLabelIndex(validation[0].path.parent), 0

    def read_samples() -> Iterator[Sample]:
        nonlocal uncorrected_count
        with create_progress_bar() as bar:
            for image in bar.track(validation, description="scoring"):
                bgr, names = read_image(image.path), tuple(class_names[int(row[4])] for row in image.boxes)
                labels = FrameLabels(image.boxes[:, :4], names, (1, 1)).scale_to_frame(get_size(bgr))
                uncorrected_count += model_labels.is_uncorrected(image.path.name, labels, get_size(bgr))
                yield Sample(image.path.name, bgr, ground_truth=labels, class_mapping=mapping)

    records = score_samples(read_samples(), pipelines)
    titles = {
        name.casefold() if name.casefold() in mapping.own_classes else mapping.map_label(name): name
        for name in class_names
    }
    old, new = ({name: Matches.concatenate(rows) for name, rows in each.matches.items()} for each in records.values())
    comparisons = [
        ClassComparison(
            titles.get(name, f"all {name}s"), old[name], new[name], len(validation), name not in mapping.groups
        )
        for name in mapping.scored_classes
        if name in titles or name in map(mapping.map_label, class_names)
    ]
    console = create_console()
    heading = f"From {settings.detector_model} to {new_path}, on {len(validation)} validation images"
    console.print(escape_unprintable(f"{heading}, at confidence {settings.confidence:g}:"), soft_wrap=True)
    lines = []
    print_table(console, HEADER, (each.format_row() for each in comparisons))
    if {image.path for image in validation} & {image.path for image in images.training}:
        lines.append("The validation images were also trained on, so these scores favour the new weights.")
    if uncorrected_count:
        lines.append(f"The labels of {uncorrected_count} validation images are model-labelled and uncorrected.")
    if few := [each.name for each in comparisons if len(each.old.ground_truth) < MIN_RELIABLE_LABEL_COUNT]:
        lines.append(f"With under {MIN_RELIABLE_LABEL_COUNT} labels, the figures are rough for: {', '.join(few)}.")
    thresholds = [
        f"{each.name}={each.new.recommend_threshold() or settings.confidence:g}"
        for each in comparisons
        if each.name in class_names
    ]
    launch_arguments = [f"detector_model:={new_path.absolute()}", f"class_confidence:={','.join(thresholds)}"]
    lines.append(f"Launch arguments with the recommended thresholds: {shlex.join(launch_arguments)}")
    for line in lines:
        console.print(escape_unprintable(line), soft_wrap=True)
    console.print(escape_unprintable(format_training_verdict(comparisons)), style="bold", soft_wrap=True)
