"""Which attributes are labels: Mulan lists them in XML, MEKA in the relation, KEEL as outputs."""

import re
from pathlib import Path
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException, ElementTree

from genens.data.wording import TableNote, listed
from genens.errors import InputError
from genens.files.arff.header import Header, unescape
from genens.notes import Note

_MEKA_OPTION = re.compile(r"[:\s]-C\s+(-?[0-9]{1,18})(?![^\s])")


def declared_labels(path: Path, header: Header, required: bool, notes: list[Note]) -> list[int]:
    """Return the positions of the labels, in order; none for a plain Weka file.

    Unless they are ``required``, labels that the XML lists may be absent from the file.
    """
    # The XML comes before -C: a file converted from MEKA may keep one that is no longer true.
    if header.outputs:
        return header.outputs
    if (xml := _matching_xml(path)) and (names := _label_names(xml)):
        labels = _positions(path, header, xml, names, required)
        source = xml.name
    else:
        labels = _meka_labels(path, header)
        source = "-C in the relation's name"
    if labels:
        notes.append(TableNote.DECLARED_LABELS(source=source, n=len(labels)))
    return labels


def unlisted(header: Header, notes: list[Note]) -> list[int]:
    """Return the positions of the attributes that a KEEL file calls neither input nor output."""
    used = {*header.inputs, *header.outputs}
    positions = [at for at in range(len(header.attributes)) if header.inputs and at not in used]
    if names := [header.attributes[at].name for at in positions]:
        notes.append(TableNote.NOT_INPUTS(names=listed(names)))
    return positions


def _matching_xml(path: Path) -> Path | None:
    """Return birds-train.xml for birds-train.arff or, failing that, birds.xml."""
    name = path.name.casefold()
    matching = [
        xml
        for xml in sorted(path.parent.glob("*.[xX][mM][lL]"))
        if re.match(re.escape(xml.stem.casefold()) + r"[-_. ]", name) and xml.is_file()
    ]
    return max(
        matching, key=lambda xml: (len(xml.stem), path.name.startswith(xml.stem)), default=None
    )


def _label_names(xml: Path) -> list[str]:
    """Return the labels at every depth; none if the XML is not Mulan's."""
    try:
        root = ElementTree.parse(xml).getroot()
    except ParseError as error:
        raise InputError(
            f"{xml}, line {error.position[0]}: this is not well-formed XML ({error})."
        ) from None
    except DefusedXmlException:
        raise InputError(f"{xml} declares entities, which are not read. Remove them.") from None
    except (OSError, LookupError, ValueError) as error:
        raise InputError(f"Cannot read {xml}: {error}.") from None
    if root.tag.rpartition("}")[2] != "labels":
        return []
    names = [label.get("name", "") for label in root.iterfind(".//{*}label")]
    if not names or not all(names):
        raise InputError(f'{xml} must list each label as <label name="..."/>.')
    return names


def _positions(
    path: Path, header: Header, xml: Path, names: list[str], required: bool
) -> list[int]:
    known = {attribute.name: at for at, attribute in enumerate(header.attributes)}
    # Some XML files repeat the ARFF's backslashes.
    found = {name: known.get(name, known.get(unescape(name))) for name in names}
    if required and (absent := [name for name, at in found.items() if at is None]):
        raise InputError(
            f"{xml} lists labels that are no attributes of {path}: {listed(absent)}. "
            f"Correct the XML, or name the target."
        )
    return sorted({at for at in found.values() if at is not None})


def _meka_labels(path: Path, header: Header) -> list[int]:
    option = _MEKA_OPTION.search(header.relation)
    count, width = int(option[1]) if option else 0, len(header.attributes)
    if abs(count) >= width:
        raise InputError(
            f"{path}, line {header.relation_line}: -C {count} leaves no feature among the "
            f"{width} attributes. Correct the number of labels."
        )
    return list(range(count) if count >= 0 else range(width + count, width))
