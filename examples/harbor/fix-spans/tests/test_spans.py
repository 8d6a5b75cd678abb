import subprocess
import unittest


def spans(text):
    # By its bare name, so the image's PATH and PYTHONPATH have to reach the verifier.
    return subprocess.check_output(["spans", *text.split()], text=True).strip()


class Spans(unittest.TestCase):
    def test_apart(self):
        self.assertEqual(spans("7-9 1-2"), "1-2 7-9")

    def test_overlapping(self):
        self.assertEqual(spans("1-4 4-6 5-8"), "1-8")

    def test_contained(self):
        self.assertEqual(spans("1-10 2-3"), "1-10")

    def test_overlapping_after_contained(self):
        self.assertEqual(spans("0-20 3-4 15-25 30-31"), "0-25 30-31")


if __name__ == "__main__":
    unittest.main()
