// Files of position priors: words between blanks, or tables as spreadsheets and GNSS tools save
// them.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>

#include "base/files/text.h"
#include "base/guard.h"
#include "piazzi/problems/bundle_adjustment/colmap_model.h"

namespace piazzi {
namespace {

using Cells = std::vector<std::string>;
using internal::Quoted;

constexpr char kBlanks = ' ';  // As a separator: any run of spaces and tabs.
constexpr const char* kExpected = "expected IMAGE_NAME X Y Z [SIGMA]";

// A separator between double quotes is part of its cell, as in RFC 4180.
Cells Split(std::string_view line, char separator) {
  Cells cells(1);
  bool quoted = false;
  for (size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    if (c == '"' && quoted && line.substr(i + 1, 1) == "\"") {
      cells.back() += line[i++];
    } else if (c == '"' && (quoted || absl::StripAsciiWhitespace(cells.back()).empty())) {
      quoted = !quoted;
    } else if (!quoted && (c == separator || (separator == kBlanks && c == '\t'))) {
      cells.emplace_back();
    } else {
      cells.back() += c;
    }
  }
  for (std::string& cell : cells) absl::StripAsciiWhitespace(&cell);
  if (separator == kBlanks) cells.erase(std::remove(cells.begin(), cells.end(), ""), cells.end());
  return cells;
}

// Where semicolons part the cells, a comma is a decimal point.
std::optional<double> ToNumber(const std::string& cell, char separator) {
  double value = 0;
  const bool ok =
      absl::SimpleAtod(separator == ';' ? absl::StrReplaceAll(cell, {{",", "."}}) : cell, &value);
  return ok ? std::optional(value) : std::nullopt;
}

int64_t CountNumbers(const Cells& cells, char separator) {
  return std::count_if(cells.begin(), cells.end(), [&](const std::string& cell) {
    return ToNumber(cell, separator).has_value();
  });
}

enum Column {
  kName,
  kX,
  kY,
  kZ,
  kLatitude,
  kLongitude,
  kSigma,
  kSigmaX,
  kSigmaY,
  kSigmaZ,
  kSigmaLevel,
  kHemisphere,
  kOther
};

bool IsSigma(Column column) { return column >= kSigma && column <= kSigmaLevel; }

// "GPS Latitude (deg)" is a latitude.
Column ColumnOf(const std::string& title) {
  constexpr std::pair<Column, const char*> kTitles[] = {
      {kName, "name image imagename img file filename sourcefile label photo imagefile picture"},
      {kX, "x e east easting xeasting"},
      {kY, "y n north northing ynorthing"},
      {kZ,
       "z u up h alt altitude height elev elevation zaltitude absolutealtitude ellipsoidheight"},
      {kLatitude, "lat latitude ylatitude"},
      {kLongitude, "lon long lng longitude xlongitude"},
      {kSigma, "sigma sd std stddev accuracy"},
      {kSigmaX, "sigmax stdx accuracyx sde sigmaeast stdlon"},
      {kSigmaY, "sigmay stdy accuracyy sdn sigmanorth stdlat"},
      {kSigmaZ, "sigmaz stdz accuracyz sdu sigmaup stdalt verticalaccuracy accuracyvert"},
      {kSigmaLevel, "horizontalaccuracy accuracyhorz"},
      {kHemisphere, "latituderef longituderef"}};
  std::string word;
  for (const char c : title.substr(0, title.find_first_of("([", 1))) {
    if (absl::ascii_isalnum(c)) word += absl::ascii_tolower(c);
  }
  if (absl::StartsWith(word, "gps")) word.erase(0, 3);
  for (const auto& [column, titles] : kTitles) {
    for (const absl::string_view known : absl::StrSplit(titles, ' ')) {
      for (const char* unit : {"", "m", "deg"}) {
        if (word == absl::StrCat(known, unit)) return column;
      }
    }
  }
  return kOther;
}

class PriorReader {
 public:
  PriorReader(std::string path, double default_sigma)
      : path_(std::move(path)), default_sigma_(default_sigma) {
    for (internal::TextScanner text(path_); text.NextRawLine();) {
      if (absl::StrContains(std::string(text.line()), '\r')) text.Fail(kExpected);
      lines_.emplace_back(text.line());
    }
  }

  std::vector<PositionPrior> Read() {
    ChooseSeparator();
    std::vector<PositionPrior> priors;
    for (line_ = 0; line_ < lines_.size(); ++line_) {
      Cells cells = Split(lines_[line_], separator_);
      if (priors.empty() && CountNumbers(cells, separator_) == 0 && ReadHeader(cells)) continue;
      if (IsComment(lines_[line_])) continue;
      if (separator_ == kBlanks) cells = JoinName(cells);
      if (const std::optional<PositionPrior> prior = ReadRow(cells)) priors.push_back(*prior);
    }
    if (priors.empty()) {
      line_ = 0;
      Fail(absl::StrCat("the file has no position; ", kExpected));
    }
    return priors;
  }

 private:
  [[noreturn]] void Fail(const std::string& cause) const {
    internal::FailAtLine(path_, static_cast<int64_t>(line_) + 1, cause);
  }
  static bool IsComment(const std::string& line) {
    return absl::StartsWith(absl::StripLeadingAsciiWhitespace(line), "#");
  }

  // The one that yields the most numbers. Tabs may also just line up the columns; they part cells
  // if every row has as many, and some row fills them all.
  void ChooseSeparator() {
    int64_t most = 0;
    for (const char separator : {';', '\t', ',', kBlanks}) {
      int64_t numbers = 0;
      size_t narrowest = SIZE_MAX, widest = 0, fullest = 0;
      for (const std::string& line : lines_) {
        const Cells cells = Split(line, separator);
        const int64_t found = IsComment(line) ? 0 : CountNumbers(cells, separator);
        if (found == 0) continue;
        numbers += std::min<int64_t>(found, 3);
        narrowest = std::min(narrowest, cells.size());
        widest = std::max(widest, cells.size());
        fullest =
            std::max<size_t>(fullest, cells.size() - std::count(cells.begin(), cells.end(), ""));
      }
      if (separator == '\t' && fullest < widest &&
          (narrowest < widest || !HasTabbedHeader(widest))) {
        continue;
      }
      // Blanks within a name must not outvote a table.
      if (numbers > (separator == kBlanks ? most + most / 2 : most)) {
        most = numbers;
        separator_ = separator;
      }
    }
  }
  bool HasTabbedHeader(size_t width) const {
    return std::any_of(lines_.begin(), lines_.end(), [&](const std::string& line) {
      const Cells cells = Split(line, '\t');
      return cells.size() == width && CountNumbers(cells, '\t') == 0 &&
             std::count(cells.begin(), cells.end(), "") == 0;
    });
  }

  // For a line without numbers above the data. False if it is a row after all.
  bool ReadHeader(Cells titles) {
    if (!titles.empty() && titles[0] == "#") titles.erase(titles.begin());
    if (separator_ == kBlanks) {  // A unit is no column.
      titles.erase(std::remove_if(titles.begin(), titles.end(),
                                  [](const std::string& word) {
                                    return (word[0] == '(' || word[0] == '[') &&
                                           !IsSigma(ColumnOf(word));
                                  }),
                   titles.end());
    }
    std::vector<Column> columns(titles.size());
    std::transform(titles.begin(), titles.end(), columns.begin(), ColumnOf);
    const auto has = [&](Column column) {
      return std::find(columns.begin(), columns.end(), column) != columns.end();
    };
    const bool cartesian = has(kX) && has(kY), geographic = has(kLatitude) && has(kLongitude);
    if (!has(kName) && !columns.empty() && columns[0] == kOther) columns[0] = kName;
    const bool comment = IsComment(lines_[line_]);
    if ((!cartesian && !geographic) || !has(kName) || !has(kZ)) {
      if (comment || has_header_) return comment;
      // A title, or a header in other words, under which the columns are in the usual order.
      const size_t filled = titles.size() - std::count(titles.begin(), titles.end(), "");
      if (cartesian || geographic || (separator_ != kBlanks && filled > 4)) {
        Fail("the header must name the image, and x, y and z, or latitude, longitude and altitude");
      }
      return true;
    }
    // A sentence is no header.
    if (comment && separator_ == kBlanks && has(kOther)) return true;
    for (size_t i = 0; i < titles.size(); ++i) {
      const std::string title = absl::AsciiStrToLower(titles[i]);
      if (columns[i] != kName && columns[i] != kOther &&
          (absl::StrContains(title, "ft") || absl::StrContains(title, "feet")) && geographic) {
        Fail(Quoted(titles[i]) + " must be in metres");
      }
    }
    if (comment && separator_ == kBlanks && std::none_of(columns.begin(), columns.end(), IsSigma))
      columns.push_back(kSigma);
    columns_ = std::move(columns);
    geographic_ = !cartesian;
    return has_header_ = true;
  }

  // Drops a comment at the end, and makes one cell of a name that has blanks. Without a header, the
  // name runs to the last word that could not be a number, however badly written.
  Cells JoinName(Cells words) const {
    for (size_t i = 3; i < words.size(); ++i) {
      const size_t mark = words[i].find('#');
      if (mark == std::string::npos) continue;
      const std::string last = mark == 0 ? words[i - 1] : words[i].substr(0, mark);
      if (!ToNumber(last, kBlanks) || !ToNumber(words[mark == 0 ? i - 2 : i - 1], kBlanks))
        continue;
      words[i] = last;
      words.resize(mark == 0 ? i : i + 1);
    }
    const auto is_name = [](const std::string& word) {
      const size_t dot = word.rfind('.');
      return !ToNumber(word, kBlanks) && dot != std::string::npos && dot + 2 < word.size() &&
             absl::ascii_isalpha(word[dot + 1]);
    };
    const auto first = std::find(columns_.begin(), columns_.end(), kName) - columns_.begin();
    const auto count = static_cast<int64_t>(words.size());
    int64_t last = first;
    while (last < count && !is_name(words[last])) ++last;
    if (last >= count) {  // It has no extension.
      last = std::max<int64_t>(first, count - 4);
      if (has_header_) last = first + std::max<int64_t>(count - std::ptrdiff_t(columns_.size()), 0);
      while (!has_header_ && last > first && ToNumber(words[last], kBlanks)) --last;
    }
    for (int64_t i = first + 1; i <= last; ++i) absl::StrAppend(&words[first], " ", words[i]);
    if (last > first) words.erase(words.begin() + first + 1, words.begin() + last + 1);
    return words;
  }

  double Number(const std::string& cell, const char* what) const {
    if (cell.empty()) Fail(absl::StrCat("there is no value for ", what, "; ", kExpected));
    const std::optional<double> value = ToNumber(cell, separator_);
    if (!value || !std::isfinite(*value)) {
      Fail(absl::StrCat("expected a finite number for ", what, ", but found ", Quoted(cell)));
    }
    return *value;
  }

  // Nothing for a row of a table whose position is empty, as that of an image without a fix is.
  std::optional<PositionPrior> ReadRow(Cells cells) const {
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
    if (cells.empty()) return std::nullopt;
    if (cells.size() > columns_.size()) {
      Fail(absl::StrCat("expected the end of the line, but found ", Quoted(cells[columns_.size()]),
                        has_header_ ? "" : "; with more columns, the file needs a header"));
    }
    cells.resize(columns_.size());
    const auto cell = [&](Column column) -> const std::string& {
      return cells[std::find(columns_.begin(), columns_.end(), column) - columns_.begin()];
    };
    const std::string &first = cell(geographic_ ? kLatitude : kX),
                      &second = cell(geographic_ ? kLongitude : kY);
    if (separator_ != kBlanks && first.empty() && second.empty()) return std::nullopt;
    if (cell(kName).empty()) Fail(absl::StrCat("the image's name is empty; ", kExpected));
    PositionPrior prior{cell(kName),
                        {Number(first, geographic_ ? "the latitude" : "x"),
                         Number(second, geographic_ ? "the longitude" : "y"),
                         Number(cell(kZ), geographic_ ? "the altitude" : "z")},
                        0,
                        geographic_};
    double axes[3] = {};
    for (size_t i = 0; i < cells.size(); ++i) {
      if (cells[i].empty()) continue;
      if (const Column column = columns_[i]; IsSigma(column)) {
        const double sigma = Number(cells[i], "sigma");
        if (sigma <= 0) Fail("sigma must be above 0");
        prior.sigma = std::max(prior.sigma, sigma);
        if (column == kSigmaLevel) axes[0] = axes[1] = sigma;
        if (column >= kSigmaX && column <= kSigmaZ) axes[column - kSigmaX] = sigma;
      } else if (const char side = absl::ascii_toupper(cells[i][0]);
                 columns_[i] == kHemisphere && geographic_ && (side == 'S' || side == 'W')) {
        double& degrees = prior.position[side == 'S' ? 0 : 1];
        degrees = -std::abs(degrees);
      }
    }
    if (prior.sigma == 0) prior.sigma = default_sigma_;
    // An axis without a sigma of its own takes the largest.
    for (double& sigma : axes) sigma = sigma > 0 ? sigma : prior.sigma;
    if (const auto& [x, y, z] = axes; x != y || y != z) {
      prior.covariance = {x * x, 0, 0, 0, y * y, 0, 0, 0, z * z};
    }
    return prior;
  }

  const std::string path_;
  const double default_sigma_;
  std::vector<std::string> lines_;
  size_t line_ = 0;
  char separator_ = kBlanks;
  std::vector<Column> columns_ = {kName, kX, kY, kZ, kSigma};
  bool has_header_ = false, geographic_ = false;
};

}  // namespace

Result<std::vector<PositionPrior>> ReadPositionPriors(const std::string& path,
                                                      double default_sigma) {
  return internal::Guard([&]() -> Result<std::vector<PositionPrior>> {
    return PriorReader(path, default_sigma).Read();
  });
}

}  // namespace piazzi
