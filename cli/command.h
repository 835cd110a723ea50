// Commands and their flags as plain data. Only command_line.cc sees the parser behind them.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "base/names.h"
#include "piazzi/base/status.h"

namespace piazzi::cli {

struct Flag {
  std::string name;        // "--threads", "-o,--output", or without dashes a positional argument.
  std::string value_name;  // For the help. Empty for a switch, which takes no value.
  std::string help;
  std::function<Status(const std::string& text)> set;
  bool required = false;
  std::string group = "Options";  // Its heading in the help.
};

// A command has either `run` or subcommands. `run` may throw Failure, and should own the values
// that the flags set, through a shared pointer.
struct Command {
  std::string name, help;
  std::vector<Flag> flags;
  std::function<Status()> run;
  std::vector<Command> subcommands;
};

// Parses, runs, and prints any error. Returns the exit status: 0 with a usable result, 1 if the
// work failed, and 2 for bad input or usage.
int RunCommandLine(const Command& program, int argc, const char* const* argv);

// As the least value of a number, it asks for one above 0.
inline constexpr double kPositive = std::numeric_limits<double>::min();

Flag Required(Flag flag);
Flag SwitchFlag(std::string name, bool& value, std::string help);
Flag TextFlag(std::string name, std::string value_name, std::string& value, std::string help);
// These add the present value to the help, as the default, if it is in range.
Flag NumberFlag(std::string name, std::string value_name, double& value, std::string help,
                double least = 0, double most = std::numeric_limits<double>::max());
Flag IntegerFlag(std::string name, int64_t& value, std::string help, int64_t least = 0);
Flag IntegerFlag(std::string name, int32_t& value, std::string help, int32_t least = 0,
                 int32_t most = std::numeric_limits<int32_t>::max());
// Bytes, given as 512M, 1.5GiB or 2GB.
Flag SizeFlag(std::string name, int64_t& value, std::string help);
// One of `names`, whose position goes to `set`. Users may type `-` for a name's `_`.
Flag ChoiceFlag(std::string name, std::vector<std::string> names, std::function<void(int)> set,
                std::string help);

// One of the names in the enumeration's table.
template <typename Enum>
Flag EnumFlag(std::string name, Enum& value, std::string help) {
  const auto set = [&value](int position) { value = internal::NamedValue<Enum>(position); };
  return ChoiceFlag(std::move(name), internal::AllNames<Enum>(), set, std::move(help));
}

// Flags that apply only in some cases, such as to one method.
class Conditions {
 public:
  // `purpose` completes "--flag is for". This object must outlive the flag.
  Flag Add(Flag flag, const std::string& purpose, const std::function<bool()>& holds);
  // That sentence, for each flag that was given and does not apply.
  std::vector<std::string> Unmet() const;

 private:
  std::vector<std::pair<std::string, std::function<bool()>>> given_;
};

}  // namespace piazzi::cli
