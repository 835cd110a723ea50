// Lists of angles and of views, as scanners, NumPy and spreadsheets write them.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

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

Table ReadTable(const std::string& path) {
  Table table;
  TextScanner text(path);
  while (text.NextLine()) {
    const std::string line(text.line().substr(0, text.line().find('#')));
    const std::vector<std::string> fields = Fields(line);
    if (fields.empty()) continue;
    if (table.numbers.empty() && !std::all_of(fields.begin(), fields.end(), IsNumber)) {
      table.heading = absl::AsciiStrToLower(line);
      continue;
    }
    if (table.numbers.empty()) table = {{}, fields.size(), text.line_number(), table.heading, line};
    for (const std::string& field : fields) {
      double number = 0;
      if (!absl::SimpleAtod(field, &number) || !std::isfinite(number)) {
        text.Fail("expected a number, with a point for any decimals, but found " + Quoted(field));
      }
      table.numbers.push_back(number);
    }
    if (fields.size() != table.width) {
      text.Fail(
          absl::StrFormat("there are %d numbers here, but %d on line %d; decimals need a point",
                          fields.size(), table.width, table.first_line));
    }
  }
  if (table.numbers.empty()) FailInFile(path, "it holds no numbers");
  return table;
}

size_t AngleColumn(const Table& table, const std::string& path) {
  if (table.width == 2 && absl::StrContains(table.first_row, ":")) return 1;  // "1: 0.25"
  const size_t separator = table.first_row.find_first_of(";\t,");
  std::vector<std::string> names = absl::StrSplit(
      table.heading, separator == std::string::npos ? ' ' : table.first_row[separator],
      absl::SkipWhitespace());
  names.erase(std::remove_if(names.begin(), names.end(),
                             [](const std::string& name) { return name[0] == '('; }),
              names.end());
  const auto found = std::find_if(names.begin(), names.end(), [](const std::string& name) {
    return absl::StrContains(name, "angle") || absl::StrContains(name, "theta");
  });
  if (names.size() != table.width || found == names.end()) {
    FailAtLine(path, table.first_line,
               Quoted(table.first_row) +
                   " is several numbers: head one column \"angle\", or write "
                   "decimals with a point");
  }
  return found - names.begin();
}

}  // namespace

std::vector<double> ReadAngles(const std::string& path, double unit) {
  std::vector<double> angles;
  if (ExtensionOf(path) == ".npy" || absl::StrContains(path, ":/")) {
    const Image image = *ReadImage(path);
    angles.assign(image.values.begin(), image.values.end());
  } else {
    const Table table = ReadTable(path);
    const bool list = table.width == 1 || table.numbers.size() == table.width;
    for (size_t k = list ? 0 : AngleColumn(table, path); k < table.numbers.size();
         k += list ? 1 : table.width) {
      angles.push_back(table.numbers[k]);
    }
    for (const absl::string_view word :
         absl::StrSplit(table.heading, absl::ByAnyChar(" \t,;\"()[]_/"))) {
      if (word == "rad" || word == "radians") unit = 1;
      if (word == "deg" || word == "degrees") unit = tomography::kDegree;
    }
  }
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
