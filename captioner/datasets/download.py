"""Fetching COCO: each archive is downloaded, checked, unpacked and deleted before the next one starts."""

import hashlib
import logging
import re
import shutil
import time
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx2
from filelock import FileLock, Timeout
from tqdm import tqdm

from captioner.atomic import atomic_write
from captioner.errors import CaptionerError, Setting

log = logging.getLogger(__name__)

RETRY_WAITS = (1, 3, 10, 30)  # Seconds. The count starts again whenever an attempt gets further.


@dataclass(frozen=True)
class Archive:
    url: str
    size: int
    sha256: str
    folder: str  # Where its files lie, both inside it and under the root.
    names: str  # A pattern for the files wanted. Nothing else is unpacked, so no member can reach outside the root.
    count: int  # How many of them there are.

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def is_unpacked(self, root: Path) -> bool:
        return sum(bool(re.fullmatch(self.names, file.name)) for file in (root / self.folder).glob("*")) >= self.count


_COCO = "http://images.cocodataset.org"
ARCHIVES = {
    "annotations": Archive(
        f"{_COCO}/annotations/annotations_trainval2017.zip",
        252_907_541,
        "113a836d90195ee1f884e704da6304dfaaecff1f023f49b6ca93c4aaae470268",
        folder="annotations",
        names=r"captions_(train|val)2017\.json",
        count=2,
    ),
    "karpathy": Archive(
        "https://cs.stanford.edu/people/karpathy/deepimagesent/caption_datasets.zip",
        36_745_453,
        "4cfd70132527b80933105e5829dc9034eaab9573482e2e680abbab6130244817",
        folder="",
        names=r"dataset_coco\.json",
        count=1,
    ),
    "val2017": Archive(
        f"{_COCO}/zips/val2017.zip",
        815_585_330,
        "4f7e2ccb2866ec5041993c9cf2a952bbed69647b115d0f74da7ce8f4bef82f05",
        folder="val2017",
        names=r"\d{12}\.jpg",
        count=5_000,
    ),
    "train2017": Archive(
        f"{_COCO}/zips/train2017.zip",
        19_336_861_798,
        "69a8bb58ea5f8f99d24875f21416de2e9ded3178e903f1f7603e283b9e06d929",
        folder="train2017",
        names=r"\d{12}\.jpg",
        count=118_287,
    ),
}


def download(archives: Sequence[Archive], root: Path) -> None:
    """Bring what `root` lacks of these archives. A rerun continues, and no file of the data set is ever replaced."""
    root.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(root / ".download.lock", timeout=0):
            missing = [archive for archive in archives if not archive.is_unpacked(root)]
            _require_space(root, _peak_bytes(missing, root))
            for archive in missing:
                own_copy, part = root / archive.name, _part(archive, root)
                if own_copy.exists():
                    _verify(archive, own_copy, "Delete it")
                    _unpack(archive, own_copy, root)
                    continue
                _fetch(archive, part)
                try:
                    _verify(archive, part, "It is deleted now")
                except CaptionerError:
                    part.unlink()
                    raise
                _unpack(archive, part, root)
                part.unlink()
    except Timeout:
        raise CaptionerError(f"Another download into {root} is running. Wait for it to end.") from None


def _part(archive: Archive, root: Path) -> Path:
    return root / f"{archive.name}.part"


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0


def _peak_bytes(archives: Sequence[Archive], root: Path) -> int:
    """JPEG does not compress, so an archive unpacks to about its own size. `_unpack` checks again, exactly."""
    peak = grown = 0
    for archive in archives:
        fetched = _size(_part(archive, root))
        to_fetch = 0 if (root / archive.name).exists() else archive.size - fetched
        present = sum(_size(file) for file in (root / archive.folder).glob("*.jpg"))
        grown += max(0, archive.size - present)
        peak = max(peak, grown + to_fetch)
        grown -= fetched
    return peak


def _require_space(root: Path, needed: int) -> None:
    if needed > (free := shutil.disk_usage(root).free):
        raise CaptionerError(
            f"{root} needs {needed / 1e9:.1f} GB and has {free / 1e9:.1f} GB free. Make room, choose another ",
            Setting("root"),
            ", or take only val2017 with ",
            Setting("small", True),
        )


def _fetch(archive: Archive, part: Path) -> None:
    waits, furthest = iter(RETRY_WAITS), _size(part)
    while _size(part) < archive.size:
        try:
            _transfer(archive, part)
            cause = "the server sent too little"
        except ImportError:
            raise CaptionerError(
                'Downloading through a SOCKS proxy needs one more package: pip install "httpx2[socks]"'
            ) from None
        except httpx2.HTTPError as error:
            cause = " ".join(str(error).split()) or type(error).__name__
        if _size(part) > furthest:
            waits, furthest = iter(RETRY_WAITS), _size(part)
        elif (wait := next(waits, None)) is None:
            raise CaptionerError(f"Cannot download {archive.url}: {cause}. Run the command again to continue.")
        else:
            log.warning("%s: %s. Trying again in %d s.", archive.name, cause, wait)
            time.sleep(wait)


def _transfer(archive: Archive, part: Path) -> None:
    start = _size(part)
    log.info("%s %s (%.2f GB)", "Continuing" if start else "Downloading", archive.name, archive.size / 1e9)
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    with httpx2.stream("GET", archive.url, headers=headers, follow_redirects=True, timeout=30) as response:
        if not response.is_success:
            raise httpx2.HTTPError(f"the server answered {response.status_code} {response.reason_phrase}")
        if response.status_code != httpx2.codes.PARTIAL_CONTENT:
            start = 0  # The server ignored the range.
        # Checked before opening, or a hotel's log-in page would replace the gigabytes already here.
        if response.headers.get("Content-Length") not in (None, str(archive.size - start)) or (
            response.headers.get("Content-Type", "").startswith("text/html")
        ):
            raise httpx2.HTTPError("the server sent something other than the archive, perhaps a log-in page")
        progress = tqdm(total=archive.size, initial=start, unit="B", unit_scale=True, disable=None, leave=False)
        with part.open("ab" if start else "wb") as file, progress:
            for chunk in response.iter_bytes():
                progress.update(file.write(chunk))
                if file.tell() > archive.size:
                    return  # The checksum will refuse it.


def _verify(archive: Archive, file: Path, remedy: str) -> None:
    log.info("Checking %s", archive.name)
    with file.open("rb") as stream:
        if hashlib.file_digest(stream, "sha256").hexdigest() != archive.sha256:
            raise CaptionerError(f"{file} has the wrong checksum. {remedy}; run the command again to download it anew.")


def _unpack(archive: Archive, file: Path, root: Path) -> None:
    log.info("Unpacking %s", archive.name)
    pattern = re.compile(f"{archive.folder}/{archive.names}".lstrip("/"))
    with zipfile.ZipFile(file) as packed:
        wanted = [member for member in packed.infolist() if pattern.fullmatch(member.filename)]
        if len(wanted) != archive.count:
            raise CaptionerError(
                f"{file} holds {len(wanted)} of the {archive.count} files expected. Unpack it by hand."
            )
        absent = [member for member in wanted if not (root / member.filename).exists()]
        _require_space(root, sum(member.file_size for member in absent))
        for member in tqdm(absent, unit=" files", disable=None, leave=False):
            with packed.open(member) as source, atomic_write(root / member.filename, durable=False) as target:
                shutil.copyfileobj(source, target)
