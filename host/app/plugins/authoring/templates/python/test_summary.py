import unittest

from summary import list_requests


class ListRequests(unittest.TestCase):
    def test_keeps_the_first_request_and_the_newest(self):
        previous = list_requests("", ["Plan a trip"], 100)
        summary = list_requests(previous, ["Find a hotel"] * 9 + ["Book it"], 100)
        self.assertIn("- Plan a trip", summary)
        self.assertTrue(summary.endswith("- Book it"))
        self.assertLessEqual(len(summary), 100)
