"""What a run measured: the checkout's commit and its PTX."""

import hashlib
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def checkout_commit(root: Path = ROOT) -> str | None:
    """With `-dirty` if a tracked file has changed, other than those that a benchmark writes."""
    if not (root / ".git").exists() or not shutil.which("git"):
        return None

    def git(*arguments: str) -> str:
        command = ["git", "-C", str(root), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()

    commit = git("rev-parse", "--short", "--verify", "HEAD")
    changed = git("diff", "--name-only", "HEAD", "--", ".", ":!results", ":!docs")
    return commit + "-dirty" * bool(changed) if commit else None


def ptx_sha256(root: Path = ROOT) -> dict[str, str]:
    """Of each file as it is stored, compressed or not."""
    folder = root / "ptx"
    return {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }
