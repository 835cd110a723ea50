"""The generator of the reference notices what lacks a comment, and keeps plain text plain."""

import shutil
import types
from dataclasses import dataclass

import comments
import pytest
import reference

HEADER = """\
// Shapes.
#pragma once

namespace piazzi {

namespace internal {
struct Hidden {};
}  // namespace internal

enum class Bare { kOne };

// A circle, whose |area| is pi r^2.
class Circle {
 public:
  explicit Circle(double radius);
  // Scales it.
  void Scale(double factor);
  void Scale(int factor);
  double Area() const;

  // Internal.
  void Secret();

 private:
  void Private();
};

void Draw(const Circle& circle);

}  // namespace piazzi
"""


@pytest.mark.skipif(not shutil.which("doxygen"), reason="needs Doxygen")
def test_names_without_a_comment_are_found(tmp_path):
    (tmp_path / "source/piazzi").mkdir(parents=True)
    (tmp_path / "source/piazzi/shapes.h").write_text(HEADER)
    reference.parse_headers(tmp_path / "source", tmp_path)
    found = {line.split()[1] for line in reference.undocumented_in_headers(tmp_path / "xml")}
    assert found == {"Bare", "Area", "Draw"}


def test_names_without_a_docstring_are_found():
    @dataclass
    class Circle:
        radius: float

        def scale(self):
            """Scales it."""

        @property
        def area(self):
            return self.radius

    module = types.ModuleType(__name__, "Shapes.")
    vars(module).update(Circle=Circle, draw=lambda: None, __all__=["Circle", "draw"])
    found = {name.partition(".")[2] for name in reference.undocumented_in_module(module)}
    assert found == {"Circle", "Circle.area", "draw"}


def test_formulas_are_not_taken_for_markup():
    markup = comments.markup(["|r| * x_", "", "  a *b*"])
    assert markup == [r"\|r\| \* x\_", "", "::", "", "  a *b*", ""]
