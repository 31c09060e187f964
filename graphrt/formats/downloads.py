"""Fetches the files that a graph file lists under `downloads`, once."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

from graphrt.errors import FileError, GraphError
from graphrt.formats.files import cache_folder

log = logging.getLogger("graphrt.downloads")


@dataclass(frozen=True, kw_only=True)
class Download:
    url: str | None = None
    sha256: str | None = None
    hub: str | None = None
    """A Hugging Face repository, whose own cache and checks then apply."""
    revision: str = "main"

    def __post_init__(self) -> None:
        if self.hub and (self.url or self.sha256):
            raise GraphError("a download has 'hub', or 'url' and 'sha256', not both")
        if not self.hub and not re.match(r"https?://", self.url or ""):
            raise GraphError(f"'url' is {self.url!r}, expected an http or https address")
        if not self.hub and not re.fullmatch(r"[0-9a-fA-F]{64}", self.sha256 or ""):
            raise GraphError(f"'sha256' is {self.sha256!r}, expected 64 hexadecimal digits")

    def fetch(self, name: str) -> Path:
        return self._from_hub(self.hub, name) if self.hub else self._from_url(str(self.sha256).lower(), Path(name).name)

    def _from_url(self, digest: str, name: str) -> Path:
        import pooch

        target = cache_folder("downloads") / digest[:16] / name

        def download(url: str, output: str, pool: object) -> None:
            log.info("Downloading %s", url)
            pooch.HTTPDownloader()(url, output, pool)

        pooch.get_logger().setLevel(logging.WARNING)
        try:
            return Path(pooch.retrieve(self.url, f"sha256:{digest}", name, target.parent, downloader=download))
        except (OSError, ValueError) as error:
            cause = "its sha256 is not the expected one" if "does not match the known hash" in str(error) else error
            raise FileError(
                f"cannot download {self.url}: {cause}\n"
                f"  put the file at {target}, or give its folder with --weights or weights="
            ) from error

    def _from_hub(self, repository: str, name: str) -> Path:
        import huggingface_hub as hub

        try:
            if not isinstance(hub.try_to_load_from_cache(repository, name, revision=self.revision), str):
                log.info("Downloading %s of %s from the Hugging Face hub", name, repository)
            return Path(hub.hf_hub_download(repository, name, revision=self.revision))
        except Exception as error:  # The library's own, and those of whichever HTTP client it uses.
            raise FileError(
                f"cannot download {name} of {repository} from the Hugging Face hub: {error}\n"
                "  put the file in a folder, and give that with --weights or weights="
            ) from error
