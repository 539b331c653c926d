import unittest
from types import SimpleNamespace

from app import summarize
from tests import message, recap, request


class Summarize(unittest.TestCase):
    def test_adds_the_tools_to_the_text_of_extractive(self):
        recap.providers.summarize.return_value = "A summary."
        reply = message("assistant", "", tool_calls=[SimpleNamespace(id="1", name="grep", arguments="{}")])
        self.assertEqual(summarize(request([reply, reply])), "A summary.\n\n## Tools used lately\ngrep")
