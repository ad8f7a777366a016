"""What `make docker-train` hands to Compose. docker/check.sh runs the services themselves."""

import os
import shutil

import pytest
from product import ROOT, succeed

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


@pytest.mark.parametrize(
    ("given", "meant"),
    [(None, "data"), ("./photos", "photos"), ("photos", "photos"), ("my photos", "my photos"), ("~/a", "home/a")],
)
def test_data_is_found_from_where_make_ran(tmp_path, given, meant):
    show_data = "COMPOSE=sh -c 'printenv DATA'"
    data = [f"DATA={given}"] if given else []
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home")}
    outcome = succeed("make", "-s", "-f", ROOT / "Makefile", "docker-train", show_data, *data, env=environment)
    assert outcome.out.strip() == str(tmp_path / meant)
    assert (tmp_path / meant).is_dir()
