"""Names that end in their unit, such as `alpha_deg`, as models and flight logs label their signals."""

from collections.abc import Mapping

from intervalq.models.errors import InputError, suggest
from intervalq.models.files.units import Units


def spellings(quantities: Mapping[str, Units], aliases: Mapping[str, str]) -> dict[str, tuple[str, float]]:
    """Every name of these quantities, with the quantity that it stands for and the size of its unit."""
    stems = {name: name for name in quantities} | {
        alias: name for alias, name in aliases.items() if name in quantities and alias not in quantities
    }
    return {
        f"{stem}_{unit}" if unit else stem: (name, size)
        for stem, name in stems.items()
        for unit, size in quantities[name].items()
    }


def look_up(label: str, known: Mapping[str, tuple[str, float]], place: str) -> tuple[str, float]:
    """The entry of `spellings` for `label`, or a message that tells a wrong unit from an unknown name."""
    if label in known:
        return known[label]
    for stem, fault in (label, "no"), (label.rpartition("_")[0], "the wrong"):
        if choices := [name for name in known if stem and stem in (name, name.rpartition("_")[0])]:
            raise InputError(f'{place}: "{label}" has {fault} unit. Write {" or ".join(choices)}.')
    raise InputError(f'{place}: "{label}" is not known. {suggest(label, list(known))}')
