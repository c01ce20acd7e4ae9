"""The rules for what is made up in single scans: pasted objects and kerbs. Classes go by their numbers."""

from feast.config.auto.choices import Choices
from preprocess.intake.fingerprint import Fingerprint

_ON_GROUND, _ALOFT = 0.7, 0.05  # shares of a class's points that lie on the ground
_RARE = 0.1  # of all points
_CARRIED, _BESIDE, _STEPPED = 0.5, 0.05, 0.4  # shares of a class's columns, and of a border's


def plan_made_up(choices: Choices, data: Fingerprint) -> None:
    names = list(data.classes)
    ground = [name for name in names if data.grounded.get(name, 0) > _ON_GROUND]
    rare = [name for name, share in data.classes.items() if 0 < share < _RARE and name not in ground]
    kerbs = [list(map(names.index, pair)) for pair in _kerbs(data, ground)]
    if ground and (rare or kerbs):
        numbers = list(map(names.index, ground))
        choices.choose(
            "augment.ground_classes", numbers, "These classes lie flat at the bottom of the scans."
        )
    if ground and rare:
        kinds = [sorted(map(names.index, _with_its_load(data, name, rare))) for name in rare]
        reason = "These classes are rare, and stand on the ground or on one another."
        choices.choose("augment.paste_kinds", kinds, reason)
        choices.choose("augment.paste", 24, "Pasted objects make the rare classes common.")
    if kerbs:
        choices.choose("augment.kerb_classes", kerbs, "Where these meet, the second lies a kerb higher.")
        choices.choose("augment.kerb", 0.4, "Made-up kerbs teach that the step tells these classes apart.")


def _shared(data: Fingerprint, name: str, other: str) -> float:
    """The share of a class's columns that hold the other too."""
    borders = data.borders.get(name, {})
    return borders[other][0] / borders[name][0] if other in borders else 0.0


def _with_its_load(data: Fingerprint, name: str, rare: list[str]) -> set[str]:
    """A sign is pasted with its pole, and the pole with its sign."""
    aloft = [one for one in rare if data.grounded.get(one, 0) < _ALOFT]
    pairs = [{top, base} for top in aloft for base in rare if _shared(data, top, base) > _CARRIED]
    return {name}.union(*(pair for pair in pairs if name in pair))


def _kerbs(data: Fingerprint, ground: list[str]) -> list[tuple[str, str]]:
    """Each of the lowest kinds of ground, with the kind that most often lies a kerb above it."""
    steps = {
        (low, high): kerbs
        for low in ground
        for high, (columns, kerbs) in data.borders.get(low, {}).items()
        if high in ground
        and high != low
        and kerbs > _STEPPED * columns
        and _shared(data, low, high) > _BESIDE
    }
    lowest = {low for low, _ in steps} - {high for _, high in steps}
    return [
        max((pair for pair in steps if pair[0] == low), key=steps.__getitem__)
        for low in ground
        if low in lowest
    ]
