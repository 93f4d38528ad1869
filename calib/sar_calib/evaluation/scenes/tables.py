"""The figures of scenes as tables of text, for the terminal and the report alike."""

from sar_calib.evaluation.scenes import SceneEvaluation
from sar_calib.evaluation.scenes.figures import TargetRates
from sar_calib.evaluation.tables import Cell, Table


def unit(result: SceneEvaluation) -> str:
    return "km²" if result.unit == "km2" else result.unit


def extent(result: SceneEvaluation) -> str:
    count = len(result.by_scene)
    return f"{count:,} scene{'s' * (count != 1)} of {result.area:,.3f} {unit(result)} in all"


def target_table(result: SceneEvaluation) -> Table:
    def row(name: str, rates: TargetRates, known: bool) -> list[Cell]:
        answers = rates.right if known else "", rates.called_unknown, rates.wrong_accepted
        return [name, str(rates.found.total), rates.found, *answers]

    rows: list[list[Cell]] = []
    groups = ("known classes", result.known, True), ("unknown classes", result.unknown, False)
    for title, rates, known in groups:
        if rates:
            rows.append(row(title, rates, known))
            rows += (
                row(f"  {name}", each, known)
                for name, each in result.classes.items()
                if (name in result.description.classes) == known
            )
    if result.found:
        rows.append(["all targets", str(result.found.total), result.found])
    header = ["class", "targets", "found"]
    if result.classes:
        header += ["kept and named right", "called unknown", "wrong and accepted"]
        rows[-1] += ["", "", ""]
    return Table("Targets in scenes", header, rows)


def false_table(result: SceneEvaluation) -> Table:
    kinds = {"all": result.false_objects, "named as a known class": result.false_known}
    rows: list[list[Cell]] = [[name, str(each.count), each] for name, each in kinds.items()]
    return Table("False objects", ["kind", "objects", f"a {unit(result)}"], rows)


def scene_table(result: SceneEvaluation) -> Table:
    rows: list[list[Cell]] = [
        [name, f"{each.area:,.3f}", *map(str, (each.targets, each.found, each.false_objects))]
        for name, each in result.by_scene.items()
    ]
    return Table("By scene", ["scene", unit(result), "targets", "found", "false"], rows)
