// Lists of angles and of views, as scanners, NumPy and spreadsheets write them.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "piazzi/base/internal/text.h"
#include "piazzi/problems/tomography/internal/points.h"
#include "piazzi/problems/tomography/internal/scan_source.h"

namespace piazzi::internal {
namespace {

// Lines of equally many numbers, under any lines of words.
struct Table {
  std::vector<double> numbers;
  size_t width = 0;
  int64_t first_line = 0;
  std::string heading, first_row;  // The line above the numbers, in lower case; the first of those.
};

// Commas separate only where no semicolon or tab does, so that "0,5" is then seen as an error.
std::vector<std::string> Fields(const std::string& line) {
  const bool commas = line.find_first_of(";\t") == std::string::npos;
  return absl::StrSplit(line, absl::ByAnyChar(commas ? " \t;:\"[]," : " \t;:\"[]"),
                        absl::SkipEmpty());
}

bool IsNumber(const std::string& field) {
  double number = 0;
  return absl::SimpleAtod(field.substr(0, field.find(',')), &number);
}

double NumberIn(const std::string& field, const TextScanner& text) {
  double number = 0;
  if (!absl::SimpleAtod(field, &number) || !std::isfinite(number)) {
    text.Fail("expected a number, with a point for any decimals, but found " + Quoted(field));
  }
  return number;
}

bool NamesAngles(const std::string& name) {
  return absl::StrContains(name, "angle") || absl::StrContains(name, "theta");
}

Table ReadTable(const std::string& path) {
  Table table;
  TextScanner text(path);
  while (text.NextLine()) {
    const std::string line(text.line().substr(0, text.line().find('#')));
    if (absl::StrContains(absl::StripAsciiWhitespace(line), '\r')) {
      text.Fail("the line runs on");
    }
    const std::vector<std::string> fields = Fields(line);
    if (fields.empty()) continue;
    if (table.numbers.empty() && !std::all_of(fields.begin(), fields.end(), IsNumber)) {
      table.heading = absl::AsciiStrToLower(line);
      continue;
    }
    if (table.numbers.empty()) table = {{}, fields.size(), text.line_number(), table.heading, line};
    for (const std::string& field : fields) table.numbers.push_back(NumberIn(field, text));
    if (fields.size() != table.width) {
      text.Fail(
          absl::StrFormat("there are %d numbers here, but %d on line %d; decimals need a point",
                          fields.size(), table.width, table.first_line));
    }
  }
  if (table.numbers.empty()) FailInFile(path, "it holds no numbers");
  return table;
}

// The unit that a heading names, or else `unit`.
double UnitIn(const std::string& heading, double unit) {
  for (const absl::string_view word : absl::StrSplit(heading, absl::ByAnyChar(" \t,;\"()[]_/"))) {
    if (word == "rad" || word == "radians") return 1;
    if (word == "deg" || word == "degrees") return tomography::kDegree;
  }
  return unit;
}

// In lower case. Between blanks, "angle (deg)" is one cell.
std::vector<std::string> Cells(std::string_view line, char separator) {
  std::vector<std::string> cells;
  for (absl::string_view cell :
       absl::StrSplit(absl::string_view(line.data(), line.size()), separator)) {
    cell = absl::StripPrefix(absl::StripSuffix(absl::StripAsciiWhitespace(cell), "\""), "\"");
    if (separator == ' ' && cell.empty()) continue;
    if (separator != ' ' || cell[0] != '(' || cells.empty()) cells.emplace_back();
    cells.back() += absl::AsciiStrToLower(cell);
  }
  return cells;
}

// The column under "angle" or "theta" in a table of several, whatever the others hold. Empty if the
// file has no such table.
std::vector<double> ReadAngleColumn(const std::string& path, double unit) {
  std::vector<double> angles;
  char separator = ' ';
  size_t width = 0, column = 0;
  TextScanner text(path);
  while (text.NextLine()) {
    const std::vector<std::string> cells = Cells(text.line(), separator);
    if (static_cast<size_t>(std::count(cells.begin(), cells.end(), "")) == cells.size()) continue;
    const bool fits = width > 1 && cells.size() == width;
    if (fits && (!angles.empty() || std::any_of(cells.begin(), cells.end(), IsNumber))) {
      angles.push_back(unit * NumberIn(cells[column], text));
    } else if (!angles.empty()) {
      text.Fail(absl::StrFormat("there are %d cells here, but %d headings; decimals need a point",
                                cells.size(), width));
    } else if (fits && UnitIn(cells[column], 0) != 0 && !NamesAngles(cells[column])) {
      unit = UnitIn(cells[column], unit);
    } else {
      const size_t found = text.line().find_first_of("\t;");
      separator = found != std::string::npos                   ? text.line()[found]
                  : text.line().find(',') != std::string::npos ? ','
                                                               : ' ';
      const std::vector<std::string> names = Cells(text.line(), separator);
      column = std::find_if(names.begin(), names.end(), NamesAngles) - names.begin();
      width = column < names.size() ? names.size() : 0;
      if (width > 1) unit = UnitIn(names[column], unit);
    }
  }
  return angles;
}

// One on each line, all on one line, or Nikon's "1: 0.25".
std::vector<double> ReadAngleList(const std::string& path, double unit) {
  const Table table = ReadTable(path);
  const bool numbered = table.width == 2 && absl::StrContains(table.first_row, ":");
  if (!numbered && table.width != 1 && table.numbers.size() != table.width) {
    FailAtLine(path, table.first_line,
               Quoted(table.first_row) +
                   " is several numbers: head one column \"angle\", or write "
                   "decimals with a point");
  }
  std::vector<double> angles;
  for (size_t k = numbered ? 1 : 0; k < table.numbers.size(); k += numbered ? 2 : 1) {
    angles.push_back(table.numbers[k] * UnitIn(table.heading, unit));
  }
  return angles;
}

}  // namespace

std::vector<double> ReadAngles(const std::string& path, double unit) {
  if (ExtensionOf(path) != ".npy" && !absl::StrContains(path, ":/")) {
    const std::vector<double> column = ReadAngleColumn(path, unit);
    return column.empty() ? ReadAngleList(path, unit) : column;
  }
  const Image image = *ReadImage(path);
  std::vector<double> angles(image.values.begin(), image.values.end());
  for (double& angle : angles) angle *= unit;
  return angles;
}

std::pair<std::vector<double>, int> ReadViewVectors(const std::string& path) {
  Table table = ReadTable(path);
  if (table.width != 6 && table.width != 12) {
    FailAtLine(path, table.first_line,
               absl::StrFormat("a view has 12 numbers, or 6 in a plane, not %d", table.width));
  }
  return {std::move(table.numbers), static_cast<int>(table.width)};
}

}  // namespace piazzi::internal
