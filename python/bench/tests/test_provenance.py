import hashlib
import subprocess

from provenance import checkout_commit, ptx_sha256


def test_compressed_ptx_is_hashed_as_stored(tmp_path):
    (tmp_path / "ptx/sm_80").mkdir(parents=True)
    (tmp_path / "ptx/sm_80/softmax.ptx.gz").write_bytes(b"bytes")
    assert ptx_sha256(tmp_path) == {"sm_80/softmax.ptx.gz": hashlib.sha256(b"bytes").hexdigest()}


def test_a_commit_is_dirty_once_more_than_its_results_has_changed(tmp_path):
    def git(*arguments):
        author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", *author, *arguments], cwd=tmp_path, text=True)

    assert checkout_commit(tmp_path) is None
    git("init")
    assert checkout_commit(tmp_path) is None
    (tmp_path / "results").mkdir()
    files = [tmp_path / "results/peers.csv", tmp_path / "kernel.rs"]
    for file in files:
        file.write_text("first")
    git("add", ".")
    git("commit", "-m", "Start")
    commit = git("rev-parse", "--short", "HEAD").strip()
    for file, expected in zip(files, [commit, f"{commit}-dirty"]):
        file.write_text("second")
        assert checkout_commit(tmp_path) == expected
