"""Packages one built program as a release archive, a wheel and an npm package.

Usage: package.py DIR TARGET PROGRAM. This also writes the npm package `mcpdepot`, which depends on
the package of each platform, and a checksum file beside each archive.
"""

import argparse
import base64
import gzip
import hashlib
import io
import json
import tarfile
import tomllib
import zipfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
CARGO = tomllib.loads((ROOT / "Cargo.toml").read_text(encoding="utf-8"))
VERSION: str = CARGO["workspace"]["package"]["version"]
LICENSE: str = CARGO["workspace"]["package"]["license"]
DESCRIPTION: str = CARGO["package"]["description"]
# Every file gets this time, so that the same program gives the same packages. It is 1980-01-01,
# the earliest that a zip can hold.
TIMESTAMP = 315_532_800


class Platform(NamedTuple):
    """A platform, by npm's names for it, and with its tag for wheels."""

    os: str
    cpu: str
    wheel_tag: str

    @property
    def npm_package(self) -> str:
        return f"mcpdepot-{self.os}-{self.cpu}"


PLATFORMS = {
    "x86_64-unknown-linux-gnu": Platform("linux", "x64", "manylinux_2_17_x86_64"),
    "aarch64-unknown-linux-gnu": Platform("linux", "arm64", "manylinux_2_17_aarch64"),
    "x86_64-apple-darwin": Platform("darwin", "x64", "macosx_11_0_x86_64"),
    "aarch64-apple-darwin": Platform("darwin", "arm64", "macosx_11_0_arm64"),
    "x86_64-pc-windows-gnu": Platform("win32", "x64", "win_amd64"),
    "x86_64-pc-windows-msvc": Platform("win32", "x64", "win_amd64"),
    "aarch64-pc-windows-msvc": Platform("win32", "arm64", "win_arm64"),
}


class File(NamedTuple):
    content: bytes
    mode: int = 0o644


def documents() -> dict[str, File]:
    return {name: File((ROOT / name).read_bytes()) for name in ["README.md", "LICENSE"]}


def write_tar(path: Path, files: dict[str, File]) -> None:
    with (
        gzip.GzipFile(path, "wb", compresslevel=6, mtime=TIMESTAMP) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as tar,
    ):
        for name, file in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode, entry.mtime = len(file.content), file.mode, TIMESTAMP
            tar.addfile(entry, io.BytesIO(file.content))


def write_zip(path: Path, files: dict[str, File]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, file in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, (0o100000 | file.mode) << 16
            archive.writestr(entry, file.content, zipfile.ZIP_DEFLATED)


def write_archive(out: Path, target: str, name: str, program: File) -> None:
    # The folder's name has no version, so that an editor's entry survives unpacking an upgrade.
    files = {f"mcpdepot/{path}": file for path, file in {name: program, **documents()}.items()}
    is_zip = name.endswith(".exe")
    path = out / f"mcpdepot-{VERSION}-{target}.{'zip' if is_zip else 'tar.gz'}"
    (write_zip if is_zip else write_tar)(path, files)
    checksum = hashlib.sha256(path.read_bytes()).hexdigest()
    (out / f"{path.name}.sha256").write_bytes(f"{checksum}  {path.name}\n".encode())


def write_wheel(out: Path, platform: Platform, name: str, program: File) -> None:
    """Writes a wheel with no Python code. An installer copies the program among its scripts."""
    stem, tag = f"mcpdepot-{VERSION.replace('-', '')}", f"py3-none-{platform.wheel_tag}"
    metadata = (
        f"Metadata-Version: 2.4\nName: mcpdepot\nVersion: {VERSION}\nSummary: {DESCRIPTION}\n"
        f"License-Expression: {LICENSE}\nLicense-File: LICENSE\n"
        "Description-Content-Type: text/markdown\n\n"
    )
    wheel = f"Wheel-Version: 1.0\nGenerator: mcpdepot\nRoot-Is-Purelib: false\nTag: {tag}\n"
    files = {
        f"{stem}.data/scripts/{name}": program,
        f"{stem}.dist-info/licenses/LICENSE": documents()["LICENSE"],
        f"{stem}.dist-info/METADATA": File(metadata.encode() + documents()["README.md"].content),
        f"{stem}.dist-info/WHEEL": File(wheel.encode()),
    }
    record = ""
    for path, file in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(file.content).digest()).rstrip(b"=")
        record += f"{path},sha256={digest.decode()},{len(file.content)}\n"
    files[f"{stem}.dist-info/RECORD"] = File(f"{record}{stem}.dist-info/RECORD,,\n".encode())
    write_zip(out / f"{stem}-{tag}.whl", files)


def write_npm(out: Path, name: str, fields: dict[str, object], files: dict[str, File]) -> None:
    package = {"name": name, "version": VERSION, "description": DESCRIPTION, "license": LICENSE}
    files = {"package.json": File(json.dumps(package | fields, indent=2).encode()), **files}
    files |= documents()
    write_tar(out / f"{name}-{VERSION}.tgz", {f"package/{path}": f for path, f in files.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("target", choices=PLATFORMS)
    parser.add_argument("program", type=Path)
    arguments = parser.parse_args()
    out, platform = arguments.out, PLATFORMS[arguments.target]
    name = "mcpdepot.exe" if platform.os == "win32" else "mcpdepot"
    program = File(arguments.program.read_bytes(), 0o755)

    write_archive(out, arguments.target, name, program)
    write_wheel(out, platform, name, program)
    libc: dict[str, object] = {"libc": ["glibc"]} if platform.os == "linux" else {}
    only_for = {"os": [platform.os], "cpu": [platform.cpu], "preferUnplugged": True} | libc
    write_npm(out, platform.npm_package, only_for, {name: program})
    launcher = {"mcpdepot.js": File((ROOT / ".ci/npm/mcpdepot.js").read_bytes(), 0o755)}
    optional = {each.npm_package: VERSION for each in PLATFORMS.values()}
    write_npm(
        out,
        "mcpdepot",
        {"bin": {"mcpdepot": "mcpdepot.js"}, "optionalDependencies": optional},
        launcher,
    )


if __name__ == "__main__":
    main()
