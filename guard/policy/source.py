"""A YAML or JSON file checked against a model, with each mistake traced to its line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path as FilePath
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from guard.common.errors import PolicyError, Problem, TextError
from guard.common.validation import Complaint, complaints
from worldstate_providers.documents import DocumentError, Path, Place, read_document
from worldstate_providers.exact import Copier, DataError, dumps

ModelT = TypeVar("ModelT", bound=BaseModel)

_REPAIR_ROUNDS = 6
_MOST_PROBLEMS = 200
_LISTS_OF_MAPPINGS = ("agents", "tools", "preconditions", "forbid_if", "ask_if")


def read_text(path: FilePath, max_bytes: int) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
        if len(content) <= max_bytes:
            return content.decode("utf-8-sig")
        problem = Problem(str(path), 1, 1, f"the file is larger than {max_bytes} bytes")
    except OSError as error:
        problem = Problem(str(path), 1, 1, f"can't read the file: {error.strerror}")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        problem = Problem(str(path), line, 1, "the file is not UTF-8", "save it as UTF-8")
    raise PolicyError([problem])


def text_of(data: object, name: str, max_bytes: int) -> str:
    """A file's text for data that the host built in Python."""
    try:
        return dumps(Copier(max_bytes).copy(data))
    except DataError as error:
        raise PolicyError([Problem(name, 1, 1, str(error))]) from None


class Source:
    """Collects a file's problems, so that all are reported together."""

    def __init__(self, text: str, file: str, max_bytes: int) -> None:
        self.file = file
        self.name = FilePath(file).name
        self.problems: list[Problem] = []
        try:
            self.document = read_document(text, max_bytes)
        except DocumentError as error:
            raise PolicyError([self.problem_at(error.place, error.message, error.hint)]) from None
        self.data, self.size = self.document.data, self.document.size
        for twin in self.document.duplicates:
            self.problems.append(self.problem_at(twin.place, twin.message, twin.hint))

    def locate(self, path: Path) -> tuple["Source", Path]:
        """The file that holds what is at `path`, and its path there."""
        return self, path

    def each_file(self) -> list["Source"]:
        return [self]

    def meaning(self) -> Any:
        """The data that a digest covers."""
        return self.data

    def at(self, path: Path) -> str:
        """Without the policy's folder, so that answers are the same wherever it lies."""
        source, path = self.locate(path)
        return f"{source.name}:{source.document.place(path).line}"

    def file_of(self, path: Path) -> str:
        """The name of the file that holds what is at `path`."""
        return self.locate(path)[0].name

    def grants(self, path: Path) -> bool:
        """False for what stands in a file that is included with `grants: false`."""
        return True

    def folder(self, path: Path) -> FilePath:
        """Where the relative paths that are written at `path` start."""
        return FilePath(self.locate(path)[0].file).absolute().parent

    def problem(self, path: Path, message: str, hint: str = "", *, key: bool = False) -> Problem:
        source, path = self.locate(path)
        return source.problem_at(source.document.place(path, key=key), message, hint)

    def report(self, path: Path, message: str, hint: str = "", *, key: bool = False) -> None:
        self._add(self.problem(path, message, hint, key=key))

    @contextmanager
    def reading(self, path: Path) -> Iterator[None]:
        """Report a `TextError` in the text at `path`, and carry on."""
        try:
            yield
        except TextError as error:
            source, path = self.locate(path)
            place = source.document.place(path)
            if place.verbatim_from is not None:
                place = Place(place.line, place.verbatim_from + error.offset)
            self._add(source.problem_at(place, error.message, error.hint))

    def validate(
        self, model: type[ModelT], data: Any, path: Path = (), context: Any = None
    ) -> ModelT | None:
        try:
            return model.model_validate(data, context=context)
        except ValidationError as error:
            for found in complaints(error, model):
                is_key = found.kind == "extra_forbidden"
                self.report((*path, *found.path), found.message, found.hint, key=is_key)
        return None

    def salvage(self, model: type[ModelT]) -> ModelT:
        """The file as a model. Faulty keys are reported and dropped, so the rest can be checked."""
        if (valid := self.validate(model, self.data)) is not None:
            return valid
        for _ in range(_REPAIR_ROUNDS):
            try:
                return model.model_validate(self.data)
            except ValidationError as error:
                for found in complaints(error, model):
                    _drop(self.data, found)
        raise PolicyError(self.problems)

    def finish(self) -> None:
        if self.problems:
            raise PolicyError(self.problems)

    def _add(self, problem: Problem) -> None:
        self.problems.append(problem)
        if len(self.problems) >= _MOST_PROBLEMS:
            self.finish()

    def problem_at(self, place: Place, message: str, hint: str | None) -> Problem:
        return Problem(self.file, place.line, place.column, message, hint or "")


def _drop(data: Any, found: Complaint) -> None:
    holder, key, items = None, None, None
    for step in found.path:
        if isinstance(data, dict) and step in data:
            holder, key, data = data, step, data[step]
        elif isinstance(data, list) and isinstance(step, int):
            # Blanking one item keeps the rest of the list, and their places, for checking.
            items = (data, step) if key in _LISTS_OF_MAPPINGS else None
            data = data[step]
    if items and items[0][items[1]] is data and not (found.kind == "missing" or data == {}):
        items[0][items[1]] = {}
    elif found.kind == "missing" and isinstance(data, dict):
        data[found.path[-1]] = "true" if found.path[-1] == "when" else "_"
    elif holder is not None:
        del holder[key]
