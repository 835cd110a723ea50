// Text files of lines of numbers and words, read and written alike under every locale.
//
// Reading accepts CRLF, tabs, blank lines, a byte-order mark, `#` comments, `+1.5`, `1E3`,
// `2.0` for an integer, and a missing last newline. Every error is a Failure that reads "file:line:
// cause".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files/file.h"

namespace piazzi::internal {

// Cuts a file into blocks of whole lines, so that it is never in memory at once.
class TextBlocks {
 public:
  explicit TextBlocks(std::string path, int64_t block_bytes = 1 << 16);

  const InputFile& file() const { return file_; }
  // Valid until the next call, and empty at the end of the file.
  std::string_view Next();

 private:
  InputFile file_;
  std::vector<char> buffer_;
  int64_t filled_ = 0, given_ = 0;
  bool at_start_ = true;
};

// Takes a text apart into lines and fields:
//
//   TextScanner text(path);
//   while (text.NextLine()) {
//     const int64_t id = text.Integer("the vertex id");
//     const double x = text.Number("x");
//     text.EndLine();
//   }
//
// `what` names a field for error messages. Views are valid until the scanner leaves their line.
class TextScanner {
 public:
  explicit TextScanner(const std::string& path);
  // Over borrowed lines of a file, which follow `lines_before` others.
  TextScanner(std::string path, std::string_view text, int64_t lines_before);

  // Moves to the next line that has a field. False at the end.
  bool NextLine();
  // Moves to the next line, even if it is blank or a comment.
  bool NextRawLine();

  // Moves to a borrowed line, or the rest of one, that has this number.
  void SetLine(std::string_view line, int64_t number) {
    line_ = rest_ = line;
    line_number_ = number;
  }

  int64_t line_number() const { return line_number_; }
  // The whole line, without its line ending.
  std::string_view line() const { return line_; }
  // Whether the line has another field before its end or its comment.
  bool HasField();

  std::string_view Word(const char* what);
  double Number(const char* what);  // Finite.
  int64_t Integer(const char* what);
  uint64_t Unsigned(const char* what);
  int64_t Integer(const char* what, int64_t least, int64_t most);
  // An integer from 0 up to, but not including, `count`.
  int32_t Index(const char* what, int32_t count);
  // All that is left of the line, with any `#`, and without blanks around it.
  std::string_view Rest();
  // Fails if the line has another field.
  void EndLine();

  [[noreturn]] void Fail(const std::string& cause) const;

 private:
  template <typename T>
  T Parse(const char* what, const char* kind);

  std::string path_;
  std::optional<TextBlocks> blocks_;
  std::string_view text_, line_, rest_;  // The lines to come; this line; its unread part.
  int64_t line_number_ = 0;
};

[[noreturn]] void FailAtLine(const std::string& path, int64_t line, const std::string& cause);

// A user's text, quoted, shortened and with its control characters escaped, for a message.
std::string Quoted(std::string_view text);
// The same for the name of a file or an image, which stays whole and keeps its own letters.
std::string QuotedName(std::string_view name);

// Appends the shortest text that reads back as the same number, and then `separator`.
void AppendNumber(std::string& text, double value, char separator = ' ');
void AppendInteger(std::string& text, int64_t value, char separator = ' ');

}  // namespace piazzi::internal
