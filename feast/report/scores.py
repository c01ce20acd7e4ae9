"""Each task's headline scores, by their names in metrics.json. The first ranks runs."""

_ACCURACIES = {"oa": "Overall accuracy", "macc": "Mean accuracy"}
HEADLINES = {
    "scenes": {"miou": "mIoU", "miou_present": "mIoU, classes present", **_ACCURACIES},
    "classification": _ACCURACIES,
    "parts": {"instance_miou": "Instance mIoU", "class_miou": "Class mIoU", "oa": "Point accuracy"},
}
