"""The fields of a METADATA or PKG-INFO file, as `packaging` reads them."""

from packaging.metadata import parse_email

from envlock.base.errors import EnvlockError
from envlock.lockfile.pypi_graph import version_of
from envlock.project.requirements.pypi import project_name
from envlock.project.requirements.pypi_parsing import requirement


class CoreMetadata:
    """Only the fields that a lock uses are checked, so a flaw in another does not bar a release."""

    def __init__(self, data: bytes) -> None:
        headers = data.replace(b"\r\n", b"\n").partition(b"\n\n")[0]
        self._fields, _ = parse_email(headers.decode(errors="replace"))
        self.name = project_name(self._fields.get("name", ""))
        self.version = str(version_of(self._fields.get("version", "")) or "")
        self.requires = [" ".join(text.split()) for text in self._fields.get("requires_dist", [])]
        self.requires_python = "".join(self._fields.get("requires_python", "").split())

    def fault(self) -> str:
        try:
            for text in self.requires:
                requirement(text)
        except EnvlockError as error:
            return error.message
        return "" if self.version else "it has no valid version"

    def short_license(self) -> str | None:
        """Some projects put the whole text in this field."""
        text = self._fields.get("license_expression") or self._fields.get("license", "").strip()
        is_a_name = 0 < len(text) < 80 and "\n" not in text
        return text if is_a_name and text != "UNKNOWN" else None

    def has_static_requirements(self) -> bool:
        """From version 2.2 of the format, a field that a build may change is listed as dynamic."""
        form = version_of(self._fields.get("metadata_version", ""))
        if form is None or form.release < (2, 2):
            return False
        return "requires-dist" not in map(str.lower, self._fields.get("dynamic", []))
