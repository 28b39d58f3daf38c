"""What the commands check before they import torch, so that a slip is reported at once.

The library checks all of it again, and also what only a model or a whole table can tell.
"""

from pathlib import Path

from genens.cli.options import FileFlags, FitFlags, ModelFlags, SourceFlags
from genens.files.paths import as_path, missing


def check_files(*paths: object, preface: str = "") -> None:
    """Refuse the paths that do not exist. Options that are no paths are passed over."""
    for path in (as_path(one) for one in paths if isinstance(one, Path)):
        if not path.exists():
            raise missing(path, preface)


def check_model(model: Path, loading: ModelFlags, *tables: Path) -> None:
    check_files(model, preface="Cannot read the model. ")
    check_files(*loading.code, preface="Cannot run the code. ")
    check_files(*tables)


def check_fit(
    data: Path,
    target: list[str] | None,
    options: FitFlags,
    sources: SourceFlags,
    reading: FileFlags,
    may_lack_target: bool = False,
) -> None:
    """Refuse a missing file, and a name that the table's headings lack."""
    recipe, given = Path(options.recipe), sources.as_settings()
    has_own_recipe = bool(recipe.suffix) or recipe.is_file()
    check_files(data, *(options.labels or ()), sources.rules, given["classes"])
    check_files(recipe if has_own_recipe else None)
    from genens.files import names
    from genens.files.formats import read_headings
    from genens.files.table import FileOptions

    if (table := read_headings(as_path(data), FileOptions.of(vars(reading)))) is None:
        return
    may_lack_target |= any([sources.votes, sources.rules, sources.classes])
    may_lack_target |= bool(sources.id and options.labels)
    # A recipe of the user's may name sources too.
    wanted = None if has_own_recipe else names.split_at_commas(table, target or None)
    if wanted and not (may_lack_target and names.new_targets(table, wanted, sources.votes)):
        names.find_columns(table, wanted)
    names.vote_inputs(sources.votes, table.names)
    for name in options.as_settings()["column_kinds"]:
        names.find_columns(table, name)
    for name in (sources.id, *(one for one in (options.group, options.time) if one != "none")):
        if name is not None:
            names.find_column(table, name)
