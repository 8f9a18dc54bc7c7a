"""A sweep's folder: the finished points, from which it resumes, and its results."""

import json
from pathlib import Path

from pydantic import TypeAdapter

from convloom.errors import ProjectError
from convloom.exploration.results import Figures
from convloom.staging import write_file

STORE_FILE = "sweep.json"
STORE_FORMAT = 1
CSV_FILE = "points.csv"
PLOT_FILE = "front.png"


class Store:
    """Figures by a digest of all that they depend on, so none is ever stale. Without a folder it keeps nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self.figures = _read(folder) if folder else {}

    def add(self, key: str, figures: Figures) -> None:
        self.figures[key] = figures
        points = {key: vars(each) for key, each in self.figures.items()}
        self.write(STORE_FILE, json.dumps({"format": STORE_FORMAT, "convloom_points": points}).encode())

    def write(self, name: str, content: bytes) -> None:
        if self._folder:
            write_file(self._folder / name, content)


def _read(folder: Path) -> dict[str, Figures]:
    try:
        if not folder.exists() or all(entry.name.startswith(".") for entry in folder.iterdir()):
            return {}
        document = json.loads((folder / STORE_FILE).read_bytes())
        if document["format"] > STORE_FORMAT:
            raise ProjectError(f"{folder} holds a sweep by a newer Convloom", remedy="upgrade Convloom")
        return TypeAdapter(dict[str, Figures]).validate_python(document["convloom_points"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ProjectError(
            f"{folder} exists, and holds no sweep",
            cause=f"it has no readable {STORE_FILE}",
            remedy="choose a new or empty folder",
        ) from error
