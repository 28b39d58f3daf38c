"""The migration of a study's results.json from format 1, whose measures had other meanings."""

from typing import Any

_HEADINGS = {"kl": "KL divergence after any calibration", "relevance": "plug-in relevance"}
_HEADINGS |= {"redundancy": "plug-in redundancy"}
_HEADINGS |= {"conditional_redundancy": "plug-in conditional redundancy"}


def upgrade_results(document: dict[str, Any]) -> dict[str, Any]:
    outline = document["outline"]
    names = {key: text for key, text in _HEADINGS.items() if key in outline["metrics"]}
    return document | {"outline": outline | {"names": names | outline.get("names", {})}}
