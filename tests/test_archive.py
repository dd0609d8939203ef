"""The archive, made from a stand-in site, and the real project's codebook and citation."""

import hashlib
import os
import re
import shutil
import subprocess
import tomllib
import zipfile
from importlib.metadata import version

import pytest
import yaml
from conftest import ROOT, STRAYS, files, run, shell

from scripts import archive, coretta, render


def packed(project):
    with zipfile.ZipFile(archive.make(project)) as zipped:
        return {name.partition("/")[2]: zipped.read(name) for name in zipped.namelist()}


def fits(project):
    log = project / ".quarto/fits"
    return len(log.read_text().split()) if log.exists() else 0


def test_it_holds_what_belongs_and_nothing_of_a_readers(compendium):
    (compendium / "_site/later.html").write_text("confidential")
    held = packed(compendium)
    made = ["_site/index.html", "_site/search.json", "data/results/total.csv", "MANIFEST.sha256"]
    assert {*render.contents(compendium), *made} <= set(held)
    assert [name[:17] for name in held if name.startswith("data/cache")] == ["data/cache/total-"]
    assert not set(STRAYS) & set(held)
    assert not [name for name, content in held.items() if b"confidential" in content]
    assert f"numpy=={version('numpy')}\n" in held["VERSIONS.txt"].decode()
    assert re.search(r"Quarto \d.* CmdStan \d", held["VERSIONS.txt"].decode())


@pytest.mark.slow
def test_unzipped_elsewhere_it_checks_out_and_renders_with_no_refit(compendium, tmp_path, shown):
    assert "Wrote dist/" in run(compendium, "python", "-m", "scripts.archive").stdout
    (zipped,) = (compendium / "dist").iterdir()
    with zipfile.ZipFile(zipped) as opened:
        opened.extractall(tmp_path / "far away")
        assert opened.getinfo(f"{archive.NAME}/run").external_attr >> 16 == 0o100755
    project = tmp_path / "far away" / archive.NAME
    (project / "run").chmod(0o755)  # as unzip does and zipfile does not
    checked = shell(project, shown.next()).stdout.splitlines()
    assert sorted(checked) == sorted(f"{n}: OK" for n in files(project) if n != "MANIFEST.sha256")

    shell(project, shown.next())
    assert (fits(compendium), fits(project)) == (1, 0)
    assert packed(project) == packed(compendium)


@pytest.mark.slow
def test_a_clone_renders_to_the_same_results(rendered, tmp_path):
    clone = tmp_path / "a clone"
    subprocess.run(["git", "clone", "-q", rendered.as_uri(), clone], check=True)
    run(clone, "quarto", "render")
    assert fits(clone) == 1
    assert files(clone / "_site/data/results") == {"total.csv": b"who,ms\nsimulated,1.0\n"}


def test_the_same_inputs_give_the_same_bytes(rendered, compendium):
    for path in compendium.rglob("*.qmd"):
        os.utime(path, (4e9, 4e9))
        path.chmod(0o600)
    assert archive.make(compendium).read_bytes() == archive.make(rendered).read_bytes()


@pytest.mark.parametrize(
    ("pattern", "change", "message"),
    [
        ("index.qmd", "edit", "older than its sources: index.qmd"),
        ("scripts/helpers.py", "edit", "older than its sources: scripts/helpers.py"),
        ("scripts/bm-1.stan", "edit", "older than its sources: scripts/bm-1.stan"),
        ("_site/index.html", "edit", "changed since .*: _site/index.html"),
        ("data/results/total.csv", "edit", "changed since .*: data/results/total.csv"),
        ("data/cache/total-*", "remove", "changed since .*: data/cache/total-"),
        ("LICENSE", "remove", "missing: LICENSE"),
        ("_site/render.json", "remove", "no finished render"),
        ("index.qmd", "untrack", "pages that git does not track: index.qmd"),
        (".git", "remove", "Neither git nor an archive's manifest"),
    ],
)
def test_it_refuses_a_site_that_is_not_true_to_its_record(compendium, pattern, change, message):
    shutil.rmtree(compendium / "dist", ignore_errors=True)
    (path,) = compendium.glob(pattern)
    match change:
        case "edit":
            path.write_text(path.read_text() + "\n")
        case "remove":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        case "untrack":
            run(compendium, "git", "rm", "--cached", pattern)
    with pytest.raises(archive.Refused, match=message):
        archive.make(compendium)
    assert not (compendium / "dist").exists()


@pytest.mark.slow
def test_rendering_one_page_does_not_make_a_stale_site_fresh(compendium, shown):
    with (compendium / "scripts/helpers.py").open("a") as helpers:
        helpers.write("CHANGED = True\n")
    shell(compendium, shown.next({"01-simulate": "index"}))
    refused = run(compendium, "python", "-m", "scripts.archive", check=False)
    assert refused.returncode == 1
    assert refused.stdout.startswith("No archive was made. The site is older than its sources")


def test_raw_files_go_in_only_as_published(compendium, monkeypatch):
    monkeypatch.setattr(coretta, "FILES", {"raw.csv": ("", hashlib.sha256(b"his").hexdigest())})
    assert "data/raw/raw.csv" not in packed(compendium)
    (compendium / "data/raw/raw.csv").write_text("his")
    assert packed(compendium)["data/raw/raw.csv"] == b"his"
    (compendium / "data/raw/raw.csv").write_text("mine")
    with pytest.raises(archive.Refused, match="not Coretta's published files"):
        archive.make(compendium)


def test_the_codebook_explains_every_column_of_the_derived_data():
    sections = re.split(r"\n#+ ", (ROOT / "data/derived/codebook.md").read_text())
    tables = [*ROOT.glob("data/derived/blog-*.csv"), *ROOT.glob("data/derived/coretta-*.csv")]
    assert tables
    for table in tables:
        section = "".join(s for s in sections if table.name in s.partition("\n")[0])
        explained = re.findall(r"`(.+?)`", " ".join(re.findall(r"^\|(.+?)\|", section, re.M)))
        assert set(explained) == set(table.read_text().splitlines()[0].split(",")), table.name


def test_the_citation_and_the_package_are_one_release():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text())
    package = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert (citation["version"], citation["license"]) == (package["version"], package["license"])
