import re

import pytest
from support import CLIENT

PAGES = [CLIENT / "README.md", CLIENT.parent.parent / "docs/python.md"]


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.name)
def test_the_examples_print_what_their_comments_say(
    page, environment, mini, capsys, monkeypatch, tmp_path
):
    """Each page is one program, as a reader would type it into one session."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(mini.logger, "handlers", [])
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))
    promised = re.findall(r"^ *print\(.*\)  # (.*)$", code, re.M)
    exec(compile(code, page.name, "exec"), {})
    assert promised != []
    assert capsys.readouterr().out.split() == " ".join(promised).split()
