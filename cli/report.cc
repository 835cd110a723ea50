#include "cli/report.h"

#include <nlohmann/json.hpp>

namespace piazzi::cli {

std::string Report::ToJson() const {
  using Json = nlohmann::ordered_json;
  const auto to_json = [](const auto& value) -> Json {
    if constexpr (std::is_same_v<decltype(value), const EmptyArray&>) {
      return Json::array();
    } else {
      return value;
    }
  };
  Json document = Json::object();
  for (const auto& [pointer, value] : fields_) {
    document[Json::json_pointer(pointer)] = std::visit(to_json, value);
  }
  // File names need not be UTF-8.
  return document.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace piazzi::cli
