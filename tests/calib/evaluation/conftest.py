import base64
from html.parser import HTMLParser

import pytest


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def images(self, kind):
        sources = (attributes["src"] for tag, attributes in self.tags if tag == "img")
        prefix = f"data:image/{kind};base64,"
        return [base64.b64decode(s.removeprefix(prefix)) for s in sources if s.startswith(prefix)]


@pytest.fixture
def read_page():
    """Parse a report's HTML."""
    return Page
