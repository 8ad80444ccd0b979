import subprocess
import sys

import pytest


@pytest.mark.parametrize(("text", "told"), [("", True), ('[mqtt]\ntopics = ["plant/#"]\n', False)])
def test_a_file_without_topics_is_told_that_it_subscribes_to_everything(text, told, tmp_path):
    path = tmp_path / "rbmwatch.toml"
    path.write_text(text)
    output = subprocess.check_output([sys.executable, "-m", "rbmwatch", "check-config", path], text=True)
    assert ("subscribes to #" in output) is told
